/*
 * transfer.h
 *		One request on one of libcurl's easy handles.
 */
#ifndef VECTOR_TRANSFER_H
#define VECTOR_TRANSFER_H

#include "worker/http/handle.h"

/* NULL if memory ran out. */
extern Transfer *transfer_create(struct Pool *pool, uint32 pool_number);
extern void transfer_destroy(Transfer *transfer);

/* Have each transfer read the settings again before its next request. */
extern void transfers_reconfigure(void);

/* Set the options for an exchange.  False if memory ran out. */
extern bool transfer_prepare(Transfer *transfer, HttpExchange *exchange);

/* If it ended because a kept connection had gone stale, prepare it for a new connection and return true. */
extern bool transfer_prepare_repeat(Transfer *transfer, CURLcode code);

/* Fill in the exchange's result. */
extern void transfer_end(Transfer *transfer, CURLcode code);

/* A hash of a URL's scheme, credentials, host and port. */
extern uint16 transfer_origin(const char *url);

#endif

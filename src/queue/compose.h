/*
 * compose.h
 *		The body and the signed headers of a delivery, for the worker to send or a poll to hand out.
 */
#ifndef VECTOR_COMPOSE_H
#define VECTOR_COMPOSE_H

#include "format/draft.h"
#include "store/store.h"

#define DEFAULT_USER_AGENT "Vector-Webhooks/" VECTOR_VERSION

/*
 * ERRCODE_CONFIG_FILE_ERROR means that a sealed value cannot be opened, which
 * holds the delivery.  Writes nothing, and leaves garbage in the current memory context.
 */
extern void compose_request(Draft *draft, const Row *endpoint, const Row *message, TimestampTz now);

/* Whether an error of compose_request() fails the delivery. */
extern bool compose_is_at_fault(const ErrorData *error);

#endif

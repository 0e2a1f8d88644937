/*
 * route.h
 *		Which way a request may go: by the proxy, or directly and under the address guard.
 */
#ifndef VECTOR_ROUTE_H
#define VECTOR_ROUTE_H

#include "worker/http/handle.h"

extern void route_configure(Transfer *transfer);

/* For the transfer's exchange.  False if memory ran out. */
extern bool route_choose(Transfer *transfer);

/* Whether it may talk to this address.  Notes the address if not. */
extern bool route_allows(Transfer *transfer, const char *ip);

/* The URL up to its path. */
extern Span route_origin(const char *url);

extern bool route_is_plain_http(const HttpRequest *request);
extern bool route_proxy_uses_tls(void);

#endif

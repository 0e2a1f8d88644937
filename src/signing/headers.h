/*
 * headers.h
 *		The headers that sign a request.
 */
#ifndef VECTOR_HEADERS_H
#define VECTOR_HEADERS_H

#include "format/draft.h"
#include "store/store.h"

/* Those of Standard Webhooks, and the endpoint's second signature.  secret is as stored, or empty for none. */
extern void signing_add_headers(Draft *draft, const Row *endpoint, Span secret, TimestampTz now);

#endif

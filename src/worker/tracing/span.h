/*
 * span.h
 *		Passing a message's trace context on, and describing each attempt as a span.
 */
#ifndef VECTOR_SPAN_H
#define VECTOR_SPAN_H

#include "format/draft.h"
#include "store/store.h"
#include "worker/http/http.h"

/*
 * Add the traceparent header, if the message has one.  If the attempt is to be
 * exported, returns the first part of its span, in TopMemoryContext.  Else NULL.
 */
extern char *span_begin(Draft *draft, const Row *endpoint, const Row *message, Span url, int attempt_number);

extern void span_end(const char *beginning, const HttpExchange *exchange, TimestampTz started_at, int64 duration_us);

#endif

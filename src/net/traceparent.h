/*
 * traceparent.h
 *		The W3C trace context header.
 */
#ifndef VECTOR_TRACEPARENT_H
#define VECTOR_TRACEPARENT_H

#include "base/text.h"

#define TRACEPARENT_LENGTH 55

/* Where its parts are. */
#define TRACE_ID_AT 3
#define TRACE_ID_LENGTH 32
#define SPAN_ID_AT (TRACE_ID_AT + TRACE_ID_LENGTH + 1)
#define SPAN_ID_LENGTH 16
#define TRACE_FLAGS_AT (SPAN_ID_AT + SPAN_ID_LENGTH + 1)

/* Write a header's value as version 00, in lower case and with a terminator.  False if it is malformed. */
extern bool traceparent_clean(Span value, char clean[TRACEPARENT_LENGTH + 1]);

#endif

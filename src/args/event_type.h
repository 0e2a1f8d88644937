/*
 * event_type.h
 *		Event types, and the subscriptions that match them.
 */
#ifndef VECTOR_EVENT_TYPE_H
#define VECTOR_EVENT_TYPE_H

#include "base/text.h"

#define MAX_EVENT_TYPE_LENGTH 200

/* With allow_wildcard, the last segment may be "*". */
extern bool event_type_is_valid(Span type, bool allow_wildcard);
extern bool event_type_matches(Span subscription, Span type);

#endif

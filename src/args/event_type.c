/*
 * event_type.c
 *		Event types, and the subscriptions that match them.
 */
#include "c.h"

#include "args/event_type.h"

static bool
is_segment_character(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
}

bool
event_type_is_valid(Span type, bool allow_wildcard)
{
	bool segment_is_empty = true;

	if (type.length > MAX_EVENT_TYPE_LENGTH)
		return false;
	for (size_t i = 0; i < type.length; i++)
	{
		char c = type.start[i];

		if (c == '*')
			return allow_wildcard && segment_is_empty && i == type.length - 1;
		if (c == '.' ? segment_is_empty : !is_segment_character(c))
			return false;
		segment_is_empty = c == '.';
	}
	return !segment_is_empty;
}

bool
event_type_matches(Span subscription, Span type)
{
	if (subscription.length > 0 && subscription.start[subscription.length - 1] == '*')
		return type.length >= subscription.length &&
			   memcmp(type.start, subscription.start, subscription.length - 1) == 0;
	return text_equals(subscription, type);
}

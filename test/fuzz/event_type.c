/* A valid event type is plain text that matches itself and "*", and no subscription that is longer. */
#include "fuzz.h"

#include "args/event_type.h"

static void
fuzz(Span bytes, const char *string)
{
	Span type = text_trim(bytes, true);
	char below[MAX_EVENT_TYPE_LENGTH + sizeof(".*")];

	if (!event_type_is_valid(type, false))
		return;
	REQUIRE(event_type_is_valid(type, true));
	REQUIRE(event_type_matches(type, type) && event_type_matches(span_of("*"), type));

	snprintf(below, sizeof(below), "%.*s.*", (int) type.length, type.start);
	REQUIRE(strpbrk(below, "\"\\ \r\n") == NULL && strlen(below) == type.length + 2);
	REQUIRE(!event_type_matches(span_of(below), type));
}

/*
 * traceparent.c
 *		The W3C trace context header: version-trace-parent-flags, all in hex.
 */
#include "c.h"

#include "net/traceparent.h"

static bool
copy_fields(const char *value, char *clean)
{
	for (int i = 0; i < TRACEPARENT_LENGTH; i++)
	{
		bool is_separator = i == TRACE_ID_AT - 1 || i == SPAN_ID_AT - 1 || i == TRACE_FLAGS_AT - 1;
		char c = (char) (value[i] >= 'A' && value[i] <= 'F' ? value[i] - 'A' + 'a' : value[i]);

		if (is_separator ? c != '-' : !((c >= '0' && c <= '9') || (c >= 'a' && c <= 'f')))
			return false;
		clean[i] = c;
	}
	clean[TRACEPARENT_LENGTH] = '\0';
	return true;
}

bool
traceparent_clean(Span value, char clean[TRACEPARENT_LENGTH + 1])
{
	value = text_trim(value, true);
	if (value.length < TRACEPARENT_LENGTH || !copy_fields(value.start, clean) || strncmp(clean, "ff", 2) == 0)
		return false;

	/* Only a later version may have more fields. */
	if (value.length > TRACEPARENT_LENGTH && (strncmp(clean, "00", 2) == 0 || value.start[TRACEPARENT_LENGTH] != '-'))
		return false;
	clean[0] = clean[1] = '0';
	return strspn(clean + TRACE_ID_AT, "0") < TRACE_ID_LENGTH && strspn(clean + SPAN_ID_AT, "0") < SPAN_ID_LENGTH;
}

/*
 * chat_value.c
 *		The places of a chat message that take no text: colours, numbers, flags and times.
 */
#include "c.h"

#include "base/timestamp.h"
#include "format/chat_value.h"

#define MAX_INTEGER_DIGITS 15
#define MAX_COLOUR 0xffffff
#define HEX_DIGITS "0123456789abcdefABCDEF"

/* As seconds this is past the year 5000, and as milliseconds it is in 1973. */
#define LEAST_MILLISECONDS 1e11

static bool
read_integer(Span text, int64 *value)
{
	char digits[MAX_INTEGER_DIGITS + 1];

	if (!text_is_digits(text) || !text_copy(text, digits, sizeof(digits)))
		return false;
	*value = strtoll(digits, NULL, 10);
	return true;
}

static bool
write_integer(int64 value, StringInfo out)
{
	appendStringInfo(out, INT64_FORMAT, value);
	return true;
}

static bool
write_string(Span inside, StringInfo out)
{
	appendStringInfo(out, "\"%.*s\"", (int) inside.length, inside.start);
	return true;
}

/* The word as the list spells it, or an empty span. */
static Span
find_word(Span text, const char *words)
{
	Span word;

	while (text_next_item(&words, ",", &word))
	{
		if (word.length == text.length && pg_strncasecmp(word.start, text.start, text.length) == 0)
			return word;
	}
	return span_of("");
}

bool
chat_as_integer(Span text, StringInfo out)
{
	int64 value;

	return read_integer(text, &value) && write_integer(value, out);
}

bool
chat_as_boolean(Span text, StringInfo out)
{
	Span word = find_word(text, "true,false");

	text_append(out, word);
	return word.length > 0;
}

static bool
read_time(Span text, int64 *seconds)
{
	Span fraction = text;
	double exact;

	if (timestamp_read(TIMESTAMP_ISO8601, text, &exact))
		*seconds = (int64) exact;
	else if (!read_integer(text_take_until(&fraction, "."), seconds))
		return false;
	else if ((double) *seconds >= LEAST_MILLISECONDS)
		*seconds /= 1000;
	return *seconds >= 0 && (double) *seconds < LEAST_MILLISECONDS;
}

bool
chat_as_iso_time(Span text, StringInfo out)
{
	char plain[TIMESTAMP_TEXT_SIZE];
	int64 seconds;
	Span written;

	if (!read_time(text, &seconds))
		return false;

	/* A time that is in this form already keeps its fraction of a second. */
	written = timestamp_write(TIMESTAMP_ISO8601, seconds, plain);
	if (text.length >= written.length && text.length <= written.length + strlen(".123456") &&
		memcmp(text.start, plain, written.length - 1) == 0)
		written = text;
	return write_string(written, out);
}

bool
chat_as_unix_time(Span text, StringInfo out)
{
	int64 seconds;

	return read_time(text, &seconds) && write_integer(seconds, out);
}

/* Digits alone are a decimal number. */
static bool
read_colour(Span text, int64 *colour)
{
	char hex[sizeof("rrggbb")];

	if (read_integer(text, colour))
		return *colour <= MAX_COLOUR;
	if (!text_skip(&text, "#"))
		text_skip(&text, "0x");
	if (!text_copy(text, hex, sizeof(hex)) || strspn(hex, HEX_DIGITS) != text.length)
		return false;
	if (text.length == 3)
		text_copy((Span){(char[]){hex[0], hex[0], hex[1], hex[1], hex[2], hex[2]}, 6}, hex, sizeof(hex));
	*colour = strtol(hex, NULL, 16);
	return strlen(hex) == 6;
}

bool
chat_as_discord_colour(Span text, StringInfo out)
{
	int64 colour;

	return read_colour(text, &colour) && write_integer(colour, out);
}

bool
chat_as_slack_colour(Span text, StringInfo out)
{
	Span name = find_word(text, "good,warning,danger");
	int64 colour;

	if (name.length > 0)
		return write_string(name, out);
	if (!read_colour(text, &colour))
		return false;
	appendStringInfo(out, "\"#%06x\"", (unsigned int) colour);
	return true;
}

bool
chat_as_teams_colour(Span text, StringInfo out)
{
	return find_word(text, "default,dark,light,accent,good,warning,attention").length > 0 && write_string(text, out);
}

bool
chat_as_discord_username(Span text, StringInfo out)
{
	for (Span rest = text; rest.length > 0; text_take(&rest, 1))
	{
		if (find_word((Span){rest.start, Min(rest.length, strlen("discord"))}, "discord").length > 0 ||
			find_word((Span){rest.start, Min(rest.length, strlen("clyde"))}, "clyde").length > 0)
			return false;
	}
	return text.length > 0 && find_word(text, "everyone,here").length == 0 && write_string(text, out);
}

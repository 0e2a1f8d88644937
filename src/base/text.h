/*
 * text.h
 *		Reading text as people paste it, and showing bytes as text.
 */
#ifndef VECTOR_TEXT_H
#define VECTOR_TEXT_H

#include "lib/stringinfo.h"

/* A stretch of a longer string. */
typedef struct Span
{
	const char *start;
	size_t length;
} Span;

/* Drop the white space at both ends.  In UTF-8, also no-break and zero-width spaces and byte order marks. */
extern Span text_trim(Span text, bool utf8);

/* Take the next non-blank item from *list, trimmed.  False at the end. */
extern bool text_next_item(const char **list, const char *separators, Span *item);

/* Copy a span into a buffer as a C string.  False if it does not fit. */
extern bool text_copy(Span text, char *buffer, size_t size);

/* Copy bytes as valid UTF-8, writing \xNN for NUL and what is invalid.  out needs 4 * length + 1 bytes. */
extern size_t text_escape_bytes(Span bytes, char *out);

/* Take from *rest up to the first of these characters, or of this string.  Without one, take all. */
extern Span text_take_until(Span *rest, const char *characters);
extern Span text_take_before(Span *rest, Span string);

/* One or more ASCII digits. */
extern bool text_is_digits(Span text);

/* Pure code also runs where there are no memory contexts, so it frees what it builds. */
extern void text_free(StringInfo text);

static inline Span
span_of(const char *string)
{
	return (Span){string, strlen(string)};
}

static inline bool
text_equals(Span a, Span b)
{
	return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static inline void
text_append(StringInfo out, Span text)
{
	if (text.length > 0)
		appendBinaryStringInfo(out, text.start, (int) text.length);
}

/* Take up to length bytes from the front of *rest. */
static inline Span
text_take(Span *rest, size_t length)
{
	Span taken = {rest->start, Min(length, rest->length)};

	rest->start += taken.length;
	rest->length -= taken.length;
	return taken;
}

/* If *rest begins with prefix, drop that. */
static inline bool
text_skip(Span *rest, const char *prefix)
{
	size_t length = strlen(prefix);

	return length <= rest->length && memcmp(rest->start, prefix, length) == 0 && text_take(rest, length).length > 0;
}

/* In ASCII, whatever the locale. */
static inline bool
text_is_alphanumeric(char c)
{
	return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

#endif

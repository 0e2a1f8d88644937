/*
 * text.c
 *		Reading text as people paste it, and showing bytes as text.
 */
#include "c.h"

#include "mb/pg_wchar.h"
#include "utils/palloc.h"

#include "base/text.h"

#define ASCII_BLANKS 4

static const char *const blanks[] = {" ", "\t", "\r", "\n", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};

static size_t
blank_length(Span text, bool at_end, bool utf8)
{
	unsigned char outermost = text.length > 0 ? text.start[at_end ? text.length - 1 : 0] : 'x';

	/* The usual case: no blank has a byte that is a visible character of ASCII. */
	if (outermost > ' ' && !IS_HIGHBIT_SET(outermost))
		return 0;
	for (size_t i = 0; i < (utf8 ? lengthof(blanks) : ASCII_BLANKS); i++)
	{
		size_t length = strlen(blanks[i]);

		if (length <= text.length && memcmp(text.start + (at_end ? text.length - length : 0), blanks[i], length) == 0)
			return length;
	}
	return 0;
}

Span
text_trim(Span text, bool utf8)
{
	size_t length;

	while ((length = blank_length(text, false, utf8)) > 0)
	{
		text.start += length;
		text.length -= length;
	}
	while ((length = blank_length(text, true, utf8)) > 0)
		text.length -= length;
	return text;
}

bool
text_next_item(const char **list, const char *separators, Span *item)
{
	while (**list != '\0')
	{
		size_t length = strcspn(*list, separators);

		*item = text_trim((Span){*list, length}, true);
		*list += length;
		if (**list != '\0')
			(*list)++;
		if (item->length > 0)
			return true;
	}
	return false;
}

bool
text_copy(Span text, char *buffer, size_t size)
{
	if (text.length >= size)
		return false;
	memcpy(buffer, text.start, text.length);
	buffer[text.length] = '\0';
	return true;
}

size_t
text_escape_bytes(Span bytes, char *out)
{
	size_t read = 0;
	size_t written = 0;

	while (read < bytes.length)
	{
		size_t valid = pg_encoding_verifymbstr(PG_UTF8, bytes.start + read, (int) (bytes.length - read));

		memcpy(out + written, bytes.start + read, valid);
		read += valid;
		written += valid;
		if (read < bytes.length)
			written += snprintf(out + written, sizeof("\\xNN"), "\\x%02x", (unsigned char) bytes.start[read++]);
	}
	out[written] = '\0';
	return written;
}

Span
text_take_until(Span *rest, const char *characters)
{
	size_t length = 0;

	while (length < rest->length && strchr(characters, rest->start[length]) == NULL)
		length++;
	return text_take(rest, length);
}

Span
text_take_before(Span *rest, Span string)
{
	const char *found = memmem(rest->start, rest->length, string.start, string.length);

	return text_take(rest, found != NULL ? (size_t) (found - rest->start) : rest->length);
}

bool
text_is_digits(Span text)
{
	for (size_t i = 0; i < text.length; i++)
	{
		if (text.start[i] < '0' || text.start[i] > '9')
			return false;
	}
	return text.length > 0;
}

void
text_free(StringInfo text)
{
	pfree(text->data);
}

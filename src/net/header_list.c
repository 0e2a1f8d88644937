/*
 * header_list.c
 *		Headers in a setting, written as for the variable OTEL_EXPORTER_OTLP_HEADERS.
 */
#include "c.h"

#include <curl/curl.h>

#include "base/text.h"
#include "net/header_list.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static bool
is_printable(const char *text, int length)
{
	for (int i = 0; i < length; i++)
	{
		if (text[i] < ' ' || text[i] > '~')
			return false;
	}
	return true;
}

/* The line is at most one byte longer than the item. */
static bool
write_line(Span item, char *line)
{
	size_t name_length = Min(item.length, strspn(item.start, NAME_CHARACTERS));
	Span rest = text_trim((Span){item.start + name_length, item.length - name_length}, true);
	char *value;
	int length;
	bool good;

	if (name_length == 0 || rest.length < 2 || (rest.start[0] != '=' && rest.start[0] != ':'))
		return false;
	rest = text_trim((Span){rest.start + 1, rest.length - 1}, true);
	value = curl_easy_unescape(NULL, rest.start, (int) rest.length, &length);
	good = value != NULL && is_printable(value, length);
	if (good)
		sprintf(line, "%.*s: %s", (int) name_length, item.start, value);
	curl_free(value);
	return good;
}

bool
header_list_parse(const char *text, HeaderList *list)
{
	char *line = list->lines;
	Span item;

	list->count = 0;
	if (strlen(text) > MAX_HEADER_LIST_BYTES)
		return false;
	while (text_next_item(&text, ",\r\n", &item))
	{
		if (list->count++ == MAX_LISTED_HEADERS || !write_line(item, line))
			return false;
		line += strlen(line) + 1;
	}
	return true;
}

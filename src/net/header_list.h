/*
 * header_list.h
 *		Headers in a setting, written as for the variable OTEL_EXPORTER_OTLP_HEADERS.
 */
#ifndef VECTOR_HEADER_LIST_H
#define VECTOR_HEADER_LIST_H

#define MAX_LISTED_HEADERS 16
#define MAX_HEADER_LIST_BYTES 8192

typedef struct HeaderList
{
	int count;
	char lines[MAX_HEADER_LIST_BYTES + 2 * MAX_LISTED_HEADERS]; /* "Name: value", each ended by a NUL */
} HeaderList;

/* Items are "name=value" or "Name: value", apart by commas or line breaks.  Values may be percent-encoded. */
extern bool header_list_parse(const char *text, HeaderList *list);

#endif

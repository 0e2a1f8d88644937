/*
 * format.h
 *		The bodies that an endpoint can ask for.
 */
#ifndef VECTOR_FORMAT_H
#define VECTOR_FORMAT_H

#include "format/template.h"

/* A message, in UTF-8.  Only the tenant can hold a character that JSON escapes. */
typedef struct Event
{
	Span id;
	Span type;
	Span timestamp;
	Span tenant; /* empty for none */
	Span data;	 /* JSON */
	bool is_test;
} Event;

typedef struct Layout Layout;

typedef struct Format
{
	const char *name;
	const char *content_type;
	TemplateProblem (*write)(const Layout *layout, const Event *event, StringInfo out);
	const Chat *chat;
} Format;

/* What an endpoint has chosen. */
struct Layout
{
	const Format *format;
	Span template; /* empty for none */
	bool envelope;
	int max_bytes; /* of what a template or a form makes */
};

/* NULL if there is none of that name. */
extern const Format *format_find(Span name);

#endif

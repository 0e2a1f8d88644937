/*
 * chat_link.h
 *		Where in a link a template's value lands, and how it is written there.
 */
#ifndef VECTOR_CHAT_LINK_H
#define VECTOR_CHAT_LINK_H

#include "base/text.h"

typedef enum LinkForm
{
	LINK_NONE,
	LINK_BARE,	/* https://example.com among text */
	LINK_ANGLE, /* <https://example.com|label>, and <@user> */
	LINK_PAREN, /* [label](https://example.com) */
	LINK_FIELD	/* the whole string is a URL */
} LinkForm;

typedef enum LinkPart
{
	PART_START,
	PART_OPAQUE, /* a scheme, or what follows mailto: or @ */
	PART_HOST,
	PART_PATH,
	PART_QUERY
} LinkPart;

/* Only the template's own text opens a link. */
typedef struct ChatLink
{
	LinkForm form;
	LinkPart part;
	bool knows_angle; /* the forms that this string has */
	bool knows_paren;
	char last[2]; /* the template's latest characters, the very last first */
} ChatLink;

/* Go past a character of the template. */
extern void chat_link_advance(ChatLink *link, char c);

/* Whether text is an http or https URL with a plausible host. */
extern bool chat_link_is_url(Span text, bool host_needs_dot);

/* Append a value so that it stays in its part of the link.  At PART_START it must be a URL, and is all of them. */
extern void chat_link_encode(ChatLink *link, Span value, StringInfo out);

#endif

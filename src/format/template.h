/*
 * template.h
 *		Templates: JSON whose strings may hold {{$.plain.path}}.
 */
#ifndef VECTOR_TEMPLATE_H
#define VECTOR_TEMPLATE_H

#include "format/chat.h"

#define TEMPLATE_MAX_BYTES 16384

typedef enum TemplateProblem
{
	TEMPLATE_OK,

	/* Of the template alone. */
	TEMPLATE_UNCLOSED,
	TEMPLATE_NOT_A_PATH,
	TEMPLATE_UNKNOWN_ROOT,
	TEMPLATE_IN_KEY,
	TEMPLATE_TOO_DEEP,

	/* With a document. */
	TEMPLATE_TOO_LONG,
	TEMPLATE_TOO_COSTLY
} TemplateProblem;

/* roots lists the members that documents have, like "$.id, $.data".  *culprit gets the part that is wrong. */
extern TemplateProblem template_check(Span template, const char *roots, Span *culprit);

/*
 * Append the template, filled from a document, in at most max_bytes.  With a
 * chat, values become text of that service.  All is UTF-8.
 */
extern TemplateProblem template_render(Span template, Span document, const Chat *chat, int max_bytes, StringInfo out);

#endif

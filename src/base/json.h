/*
 * json.h
 *		Finding one's way in JSON text, without converting it.
 *
 * jsonb would refuse \u0000 and write 1e131071 out in full; here a value stays
 * the text that it was.  Nothing is validated: text that is not JSON gives
 * meaningless results, but is never read beyond its end.
 *
 * Filters, templates and sources all read through here, and so agree: of members
 * with the same key the last counts, as in jsonb, and half a surrogate pair is U+FFFD.
 */
#ifndef VECTOR_JSON_H
#define VECTOR_JSON_H

#include "base/text.h"

#define JSON_MAX_DEPTH 32

/* One step into a value: to a member, or, if key.start is NULL, to an element. */
typedef struct JsonStep
{
	Span key; /* as it stands between the quotes */
	int index;
} JsonStep;

/* Returns whether to go on. */
typedef bool (*JsonVisitor)(void *context, const JsonStep *steps, int depth, Span value);

/* The first character of the next value, or NUL. */
extern char json_peek(Span *rest);

/* Take the next value whole. */
extern Span json_take(Span *rest);

/* Step into the next value if it is an object or array, and return its bracket.  Otherwise NUL. */
extern char json_enter(Span *rest);

/* Move to the next value inside what was entered.  Start with index -1.  False after the last. */
extern bool json_next(Span *rest, char bracket, JsonStep *step);

/* Whether a path is $ followed only by .name, ."name" and [number].  *first gets its first step. */
extern bool json_path_is_plain(Span path, JsonStep *first);

/* The value at a plain path; empty if it is missing or null.  Adds the bytes that it read to *cost. */
extern Span json_find(Span document, Span path, size_t *cost);

/* The same for many paths into one document.  memo starts empty, and spares reading an object twice. */
extern Span json_find_again(Span value, Span path, StringInfo memo, size_t *cost);

/* Visit each scalar and empty container in order.  What lies deeper than JSON_MAX_DEPTH is visited whole. */
extern void json_visit_leaves(Span value, JsonVisitor visit, void *context);

/* What stands between the quotes of a string.  Any other value is returned as it is. */
extern Span json_unquote(Span value);

/* Append the inside of a string as UTF-8, and stop once out has max_length bytes. */
extern void json_unescape(StringInfo out, Span inside, int max_length);

/* The same for any value: a string's text, or the JSON of another. */
extern void json_append_text(StringInfo out, Span value, int max_length);

/* Append UTF-8 as the inside of a string. */
extern void json_escape(StringInfo out, Span text);

#define TAME_NUMBERS 1	/* a number with an exponent beyond those of a double becomes a string */
#define TAME_TO_ASCII 2 /* ? stands for U+FFFD, which other encodings lack */

/* Copy text for jsonb to take: \u0000 and half a surrogate pair become U+FFFD, and a byte order mark goes. */
extern void json_tame(StringInfo out, Span text, int flags);

#endif

/*
 * form.c
 *		Reading a body of the type application/x-www-form-urlencoded.
 */
#include "c.h"

#include <ctype.h>

#include "base/form.h"
#include "base/json.h"

#define FORM_TYPE "application/x-www-form-urlencoded"

static void
append_decoded(StringInfo out, Span text)
{
	while (text.length > 0)
	{
		char c = *text_take(&text, 1).start;

		if (c == '%' && text.length >= 2 && isxdigit((uint8) text.start[0]) && isxdigit((uint8) text.start[1]))
		{
			char digits[3];

			text_copy(text_take(&text, 2), digits, sizeof(digits));
			appendStringInfoChar(out, (char) strtol(digits, NULL, 16));
		}
		else
			appendStringInfoChar(out, (char) (c == '+' ? ' ' : c));
	}
}

static void
append_string(StringInfo out, Span encoded, StringInfo scratch)
{
	resetStringInfo(scratch);
	append_decoded(scratch, encoded);
	appendStringInfoChar(out, '"');
	json_escape(out, (Span){scratch->data, scratch->len});
	appendStringInfoChar(out, '"');
}

static void
append_fields(StringInfo out, Span body)
{
	const char *separator = "";
	StringInfoData scratch;

	initStringInfo(&scratch);
	appendStringInfoChar(out, '{');
	for (; body.length > 0; text_skip(&body, "&"))
	{
		Span field = text_take_before(&body, span_of("&"));

		if (field.length == 0)
			continue;
		appendStringInfoString(out, separator);
		append_string(out, text_take_before(&field, span_of("=")), &scratch);
		text_skip(&field, "=");
		appendStringInfoChar(out, ':');
		append_string(out, field, &scratch);
		separator = ",";
	}
	appendStringInfoChar(out, '}');
	text_free(&scratch);
}

/* Tools such as curl call any body a form unless told otherwise, so it must also begin with a field's name. */
static bool
is_form(Span body, Span content_type)
{
	return content_type.length >= strlen(FORM_TYPE) &&
		   pg_strncasecmp(content_type.start, FORM_TYPE, strlen(FORM_TYPE)) == 0 &&
		   text_take_until(&body, "={[\"<").length > 0 && text_skip(&body, "=");
}

bool
form_to_json(StringInfo out, Span body, Span content_type)
{
	Span rest = body;

	if (text_skip(&rest, "payload=") && memchr(rest.start, '&', rest.length) == NULL)
		append_decoded(out, rest);
	else if (is_form(body, content_type))
		append_fields(out, body);
	else
		return false;
	return true;
}

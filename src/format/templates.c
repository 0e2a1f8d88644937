/*
 * templates.c
 *		Templates for SQL.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/jsonb.h"

#include "args/input.h"
#include "format/templates.h"
#include "settings.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_clean_template);
PG_FUNCTION_INFO_V1(vector_webhooks_render_template);

int
templates_max_output(void)
{
	return 3 * settings.max_payload_size + TEMPLATE_MAX_BYTES;
}

static void
refuse(const char *problem, Span culprit, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("template"),
			errmsg("invalid template: %s: %s", problem, input_excerpt(culprit)), errhint("%s", hint));
}

void
templates_report(TemplateProblem problem, Span culprit, int max_bytes)
{
	if (problem == TEMPLATE_OK)
		return;
	if (problem == TEMPLATE_TOO_LONG)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument("template"),
				errmsg("the template or format makes a body of more than %d bytes", max_bytes),
				errhint("Put less of the payload in the template."));
	if (problem == TEMPLATE_TOO_COSTLY)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument("template"),
				errmsg("the template has too many placeholders for a payload of this size"),
				errhint("Use fewer placeholders."));
	if (problem == TEMPLATE_UNCLOSED)
		refuse("a placeholder is not closed", culprit, "End it with }}.");
	if (problem == TEMPLATE_IN_KEY)
		refuse("a key holds a placeholder", culprit, "Put placeholders only in values.");
	if (problem == TEMPLATE_TOO_DEEP)
		refuse("it is nested too deeply", culprit, "Use at most " CppAsString2(JSON_MAX_DEPTH) " levels.");
	refuse("not a plain path", culprit,
		   "Write it like {{$.data.items[0].sku}}, with no wildcard, filter or function. "
		   "Put a name with spaces or dots in double quotes.");
}

/* A few bytes of jsonb can hold a number of 131072 digits, so measure before making text. */
static void
check_length(Jsonb *template)
{
	JsonbIterator *iterator = JsonbIteratorInit(&template->root);
	JsonbValue item;
	JsonbIteratorToken token;
	size_t length = 0;

	while (length <= TEMPLATE_MAX_BYTES && (token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		bool is_scalar = token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM;

		if (is_scalar && item.type == jbvNumeric)
			length += strlen(DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(item.val.numeric))));
		else
			length += is_scalar && item.type == jbvString ? item.val.string.len + 1 : 1;
	}
	if (length > TEMPLATE_MAX_BYTES || strlen(JsonbToCString(NULL, &template->root, 0)) > TEMPLATE_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument("template"),
				errmsg("the template is too long: the limit is %d bytes", TEMPLATE_MAX_BYTES), errhint("Shorten it."));
}

static Span
from_utf8(Span text)
{
	return span_of(pg_any_to_server(pnstrdup(text.start, text.length), (int) text.length, PG_UTF8));
}

Datum
vector_webhooks_clean_template(PG_FUNCTION_ARGS)
{
	Jsonb *given = PG_GETARG_JSONB_P(0);
	char *roots = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Span template;
	Span culprit = span_of("");
	TemplateProblem problem;

	check_length(given);
	template = span_of(JsonbToCString(NULL, &given->root, 0));
	problem = template_check(input_utf8(template), roots, &culprit);
	if (problem == TEMPLATE_UNKNOWN_ROOT)
		refuse("there is nothing at this path", from_utf8(culprit), psprintf("Begin it with one of: %s.", roots));
	if (problem != TEMPLATE_OK)
		templates_report(problem, from_utf8(culprit), TEMPLATE_MAX_BYTES);
	return value_of_text(template);
}

Datum
vector_webhooks_render_template(PG_FUNCTION_ARGS)
{
	Span template = input_utf8(value_text(PG_GETARG_DATUM(0)));
	Span document = input_utf8(value_text(PG_GETARG_DATUM(1)));
	StringInfoData out;

	initStringInfo(&out);
	templates_report(template_render(template, document, NULL, settings.max_payload_size, &out), span_of(""),
					 settings.max_payload_size);
	return value_of_text(from_utf8((Span){out.data, out.len}));
}

/*
 * stored_template.c
 *		Opening an endpoint's template, which may hold an API key and so is stored like a secret.
 *
 * sql/extension/endpoints/templates.sql describes the stored form.
 */
#include "postgres.h"

#include "args/level.h"
#include "format/draft.h"
#include "format/stored_template.h"
#include "secrets/seal.h"
#include "store/values.h"

#define SEALED_START "\"\\u0001sealed:"
#define LABEL "template:"

PG_FUNCTION_INFO_V1(vector_webhooks_shown_template);

static bool
skip_start(Span *text, const char *start)
{
	size_t length = strlen(start);

	if (text->length < length || memcmp(text->start, start, length) != 0)
		return false;
	*text = (Span){text->start + length, text->length - length};
	return true;
}

/* The sealed value in a JSON string, where only its first byte is escaped.  False if the template is not sealed. */
static bool
find_sealed(Span stored, Span *sealed)
{
	if (!skip_start(&stored, SEALED_START))
		return false;
	*sealed = span_of(psprintf("\001sealed:%.*s", (int) stored.length - 1, stored.start));
	return true;
}

Span
stored_template_open(Span stored)
{
	Span template;

	if (!find_sealed(stored, &template))
		return draft_utf8(stored);
	template = draft_open(template);
	if (!skip_start(&template, LABEL))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the template of the endpoint is damaged"));
	return template;
}

Datum
vector_webhooks_shown_template(PG_FUNCTION_ARGS)
{
	Span template = value_text(PG_GETARG_DATUM(0));
	Span sealed;

	if (!level_allows("vector_endpoint_set_format") ||
		(find_sealed(template, &sealed) && !(seal_open(sealed, &template) && skip_start(&template, LABEL))))
		template = span_of("\"(hidden)\"");
	return value_of_text(template);
}

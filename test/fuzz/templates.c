/*
 * The input is a template, then ^ and a payload.  Any bytes are read safely and make a bounded body.  If
 * both are JSON, so is the body; and a template that passed its check fails only for its size.
 */
#include "fuzz.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"

#include "format/format.h"

#define MAX_BYTES 4096

static const char *const names[] = {"json", "cloudevents", "slack", "teams", "discord", "form"};

/* By PostgreSQL's parser. */
static bool
is_json(Span text)
{
	char *copy = strndup(text.start, text.length);
	bool valid = strlen(copy) == text.length &&
				 (size_t) pg_encoding_verifymbstr(PG_UTF8, copy, (int) text.length) == text.length;

	if (valid)
	{
#if PG_VERSION_NUM >= 170000
		JsonLexContext *lexer = makeJsonLexContextCstringLen(NULL, copy, text.length, PG_UTF8, false);
#else
		JsonLexContext *lexer = makeJsonLexContextCstringLen(copy, (int) text.length, PG_UTF8, false);
#endif

		valid = pg_parse_json(lexer, &nullSemAction) == JSON_SUCCESS;
		free(lexer);
	}
	free(copy);
	return valid;
}

static void
fuzz(Span bytes, const char *string)
{
	const Format *format = format_find(span_of(names[bytes.length % lengthof(names)]));
	Span template = text_take_before(&bytes, span_of("^"));
	Layout layout = {format, template, true, MAX_BYTES};
	Span culprit;
	bool checked = template.length == 0 || template_check(template, "$.data, $.tenant", &culprit) == TEMPLATE_OK;
	Event event = {span_of("id"), span_of("type"), span_of("now"), span_of("\"\n")};
	TemplateProblem problem;
	StringInfoData out;

	text_skip(&bytes, "^");
	event.data = bytes;
	initStringInfo(&out);
	problem = format->write(&layout, &event, &out);
	REQUIRE(!checked || problem == TEMPLATE_OK || problem == TEMPLATE_TOO_LONG || !is_json(template));
	if (problem == TEMPLATE_OK)
	{
		REQUIRE(out.len <= (format->chat != NULL ? format->chat->max_bytes : MAX_BYTES + 200 + (int) bytes.length));
		if (strcmp(format->name, "form") != 0 && (template.length == 0 || is_json(template)) && is_json(bytes))
			REQUIRE(is_json((Span){out.data, out.len}));
	}

	resetStringInfo(&out);
	json_tame(&out, bytes, TAME_NUMBERS);
	REQUIRE(!is_json(bytes) || is_json((Span){out.data, out.len}));
	text_free(&out);
}

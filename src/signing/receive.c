/*
 * receive.c
 *		Verifying and reading a request that came in.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/jsonb.h"

#include "args/input.h"
#include "args/result.h"
#include "base/form.h"
#include "base/json.h"
#include "signing/scheme_load.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_verify_request);
PG_FUNCTION_INFO_V1(vector_webhooks_tame_json);

/* headers come from plain_headers(), whose names are in lower case, with hyphens. */
static Span
find_header(Jsonb *headers, const char *name)
{
	char *key;
	JsonbValue *value;

	if (name == NULL || !JB_ROOT_IS_OBJECT(headers))
		return span_of("");
	key = pstrdup(name);
	for (char *c = key; *c != '\0'; c++)
		*c = (char) (*c == '_' ? '-' : pg_ascii_tolower(*c));
	value = getKeyJsonValueFromContainer(&headers->root, key, (int) strlen(key), NULL);
	if (value == NULL || value->type != jbvString)
		return span_of("");
	return (Span){value->val.string.val, value->val.string.len};
}

/* What should be JSON: the body, or what a form holds. */
static Span
unwrap(Span body, Span content_type)
{
	StringInfoData json;

	initStringInfo(&json);
	return form_to_json(&json, body, content_type) ? (Span){json.data, json.len} : body;
}

/* The text of a string or number in a body that may be anything. */
static Span
find_label(Span body, const char *path)
{
	size_t cost = 0;
	Span value = path != NULL ? json_find(text_trim(body, true), span_of(path), &cost) : span_of("");
	StringInfoData text;

	initStringInfo(&text);
	if (json_enter(&value) == '\0')
		json_append_text(&text, value, PG_INT32_MAX);
	return (Span){text.data, text.len};
}

static Span
either(Span first, Span second)
{
	return first.length > 0 ? first : second;
}

/* If the sender's time would be right in another format, the words that say so. */
static const char *
suggest_format(const Scheme *scheme, Span timestamp, double now)
{
	double seconds;

	for (TimestampFormat format = 0; format < NUM_TIMESTAMP_FORMATS; format++)
	{
		if (format != scheme->timestamp_format && timestamp_read(format, timestamp, &seconds) &&
			Max(now - seconds, seconds - now) < SECS_PER_DAY)
			return psprintf("; the sender's timestamp_format is %s", timestamp_format_names[format]);
	}
	return "";
}

/* A reason quotes nothing of the request, since it is kept. */
static const char *
explain(SchemeVerdict verdict, const Scheme *scheme, const Signed *parts, double now)
{
	switch (verdict)
	{
		case VERDICT_GENUINE:
			return NULL;
		case VERDICT_NO_ID:
			return psprintf("the header %s is missing", scheme->id_header);
		case VERDICT_NO_TIMESTAMP:
			return psprintf("the header %s has no timestamp%s",
							strstr(scheme->value, "{timestamp}") != NULL ? scheme->header : scheme->timestamp_header,
							suggest_format(scheme, parts->timestamp, now));
		case VERDICT_UNTIMELY:
			return psprintf("the timestamp is outside the tolerance%s", suggest_format(scheme, parts->timestamp, now));
		default:
			return "the signature does not match";
	}
}

/* Returns why the request is not genuine, or NULL. */
static const char *
verify(const Scheme *scheme, ArrayType *secrets, Jsonb *headers, Signed *parts, int64 tolerance)
{
	Span header = find_header(headers, scheme->header);
	const char *value = pnstrdup(header.start, header.length);
	double now = (double) timestamptz_to_time_t(GetCurrentTimestamp());
	ArrayIterator iterator = array_create_iterator(secrets, 0, NULL);
	SchemeVerdict verdict = VERDICT_MISMATCH;
	Datum secret;
	bool is_null;

	if (header.length == 0)
		return psprintf("the header %s is missing", scheme->header);
	parts->id = find_header(headers, scheme->id_header);
	parts->timestamp = find_header(headers, scheme->timestamp_header);
	while (verdict == VERDICT_MISMATCH && array_iterate(iterator, &secret, &is_null))
	{
		if (!is_null)
			verdict = scheme_verify(scheme, input_utf8(value_text(secret)), value, parts, now,
									(double) tolerance / USECS_PER_SEC);
	}
	return explain(verdict, scheme, parts, now);
}

static Field
label_field(const char *name, Span label)
{
	return (Field){name, BYTEAOID, value_of_text(label), label.length == 0};
}

Datum
vector_webhooks_verify_request(PG_FUNCTION_ARGS)
{
	Scheme scheme;
	Jsonb *headers;
	Signed parts;
	const char *reason;
	Span json;
	Span type;

	for (int i = 0; i < PG_NARGS(); i++)
		input_require("an argument", PG_ARGISNULL(i) && i != 1 && i != 2);
	scheme = scheme_load(PG_GETARG_DATUM(0), fcinfo->args[1], fcinfo->args[2]);
	headers = PG_GETARG_JSONB_P(4);
	parts = (Signed){span_of(""), span_of(""), value_text(PG_GETARG_DATUM(5))};

	/* As an endpoint with a custom signature sends them. */
	if (strcmp(scheme.name, "Custom") == 0)
	{
		scheme.id_header = scheme.id_header != NULL ? scheme.id_header : "webhook-id";
		scheme.timestamp_header = scheme.timestamp_header != NULL ? scheme.timestamp_header : "webhook-timestamp";
	}

	reason = verify(&scheme, PG_GETARG_ARRAYTYPE_P(3), headers, &parts, value_microseconds(PG_GETARG_INTERVAL_P(6)));
	if (reason != NULL)
		return result_row(fcinfo, &(Field){"reason", TEXTOID, CStringGetTextDatum(reason)}, 1);

	json = unwrap(parts.body, find_header(headers, "content-type"));
	type = either(find_header(headers, scheme.type_header), find_label(json, scheme.type_path));
	return result_row(fcinfo,
					  (Field[]){label_field("event_id", either(find_label(json, scheme.id_path), parts.id)),
								label_field("event_type", either(type, find_label(json, "$.type")))},
					  2);
}

Datum
vector_webhooks_tame_json(PG_FUNCTION_ARGS)
{
	Span content_type = PG_NARGS() > 1 ? value_text(PG_GETARG_DATUM(1)) : span_of("");
	StringInfoData out;

	initStringInfo(&out);
	json_tame(&out, unwrap(value_text(PG_GETARG_DATUM(0)), content_type), TAME_NUMBERS);
	return value_of_text((Span){out.data, out.len});
}

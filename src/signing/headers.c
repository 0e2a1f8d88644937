/*
 * headers.c
 *		The headers that sign a request.
 */
#include "postgres.h"

#include "utils/array.h"

#include "signing/headers.h"
#include "signing/scheme_load.h"

#define PREFIXED_NAME_SIZE 64

static void
sign(const Draft *draft, Span text, StringInfo signatures)
{
	/* Runs of requests share a secret, and reading an Ed25519 key costs as much as signing with it. */
	static char last_text[SECRET_TEXT_SIZE];
	static Secret secret;
	char signature[SIGNATURE_TEXT_SIZE];

	if (last_text[0] == '\0' || !text_equals(text, span_of(last_text)))
	{
		last_text[0] = '\0';
		if (secret_parse(text, SECRET_HMAC, &secret) != SECRET_OK || !text_copy(text, last_text, sizeof(last_text)))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the secret for message %s is damaged", draft->id));
	}
	if (!signature_create(&secret, (Span){draft->text.data, draft->body_end}, signature))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not sign message %s", draft->id));
	if (signatures->len > 0)
		appendStringInfoChar(signatures, ' ');
	appendStringInfoString(signatures, signature);
}

static void
add_prefixed(Draft *draft, const Row *endpoint, const char *suffix, const char *value)
{
	char name[PREFIXED_NAME_SIZE] = "";

	text_copy(row_text(endpoint, ENDPOINT_HEADER_PREFIX), name, sizeof(name));
	strlcat(name, suffix, sizeof(name));
	draft_add_header(draft, name, span_of(value));
}

/* With each earlier secret whose grace has not ended.  sql/extension/endpoints/secret.sql says how they are stored. */
static void
sign_with_previous(const Draft *draft, const Row *endpoint, TimestampTz now, StringInfo signatures)
{
	Span rest = draft_open(row_text(endpoint, ENDPOINT_PREVIOUS_SECRET));
	ArrayIterator ends =
		array_create_iterator(DatumGetArrayTypeP(row_datum(endpoint, ENDPOINT_PREVIOUS_SECRET_ENDS)), 0, NULL);
	Datum end;
	bool is_null;

	while (rest.length > 0 && array_iterate(ends, &end, &is_null))
	{
		Span secret = text_take_until(&rest, " ");

		text_skip(&rest, " ");
		if (!is_null && now < DatumGetTimestampTz(end))
			sign(draft, secret, signatures);
	}
}

static void
add_standard_signatures(Draft *draft, const Row *endpoint, Span secret, TimestampTz now)
{
	StringInfoData signatures;

	initStringInfo(&signatures);
	sign(draft, draft_open(secret), &signatures);
	if (!row_is_null(endpoint, ENDPOINT_PREVIOUS_SECRET_ENDS) &&
		now < row_time(endpoint, ENDPOINT_PREVIOUS_SECRET_UNTIL))
		sign_with_previous(draft, endpoint, now, &signatures);
	add_prefixed(draft, endpoint, "-signature", signatures.data);
}

static void
add_second_signature(Draft *draft, const Row *endpoint)
{
	Scheme scheme =
		scheme_load(row_datum(endpoint, ENDPOINT_SIGNATURE_SCHEME), row_nullable(endpoint, ENDPOINT_SIGNATURE_HEADER),
					row_nullable(endpoint, ENDPOINT_SIGNATURE_OPTIONS));
	char timestamp[TIMESTAMP_TEXT_SIZE];
	Signed parts = {.id = span_of(draft->id),
					.timestamp =
						timestamp_write(scheme.timestamp_format, strtoll(draft->timestamp, NULL, 10), timestamp),
					.body = {draft->text.data + draft->body_start, draft->body_end - draft->body_start}};
	StringInfoData value;

	initStringInfo(&value);
	if (!scheme_sign(&scheme, draft_open(row_text(endpoint, ENDPOINT_SIGNATURE_SECRET)), &parts, &value))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("could not make the %s signature", scheme.name));
	draft_add_header(draft, scheme.header, (Span){value.data, value.len});
	if (scheme.timestamp_header != NULL)
		draft_add_header(draft, scheme.timestamp_header, parts.timestamp);
	if (scheme.id_header != NULL)
		draft_add_header(draft, scheme.id_header, parts.id);
}

void
signing_add_headers(Draft *draft, const Row *endpoint, Span secret, TimestampTz now)
{
	add_prefixed(draft, endpoint, "-id", draft->id);
	add_prefixed(draft, endpoint, "-timestamp", draft->timestamp);
	if (secret.length > 0)
		add_standard_signatures(draft, endpoint, secret, now);
	if (!row_is_null(endpoint, ENDPOINT_SIGNATURE_SCHEME))
		add_second_signature(draft, endpoint);
}

/*
 * sign.c
 *		Secrets and signatures for SQL.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/jsonb.h"

#include "args/input.h"
#include "signing/signature.h"
#include "store/values.h"

#define NEW_SECRET_BYTES 32

#define MAX_SIGNATURE_HEADER_BYTES 8192

/* For all headers of a request together.  Each check reads the whole body, and cannot be interrupted. */
#define MAX_ED25519_CHECKS 16

PG_FUNCTION_INFO_V1(vector_webhooks_clean_secret);
PG_FUNCTION_INFO_V1(vector_webhooks_new_secret);
PG_FUNCTION_INFO_V1(vector_webhooks_receiver_secret);
PG_FUNCTION_INFO_V1(vector_webhooks_sign);
PG_FUNCTION_INFO_V1(vector_webhooks_verify);

/* No error here quotes the secret, or logs the statement that holds it. */
static void
refuse_secret(const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("secret"),
			errmsg("invalid secret: %s", problem), errhint("%s", hint), errhidestmt(true));
}

static Secret
read_secret(Datum text, SecretKind default_kind)
{
	Secret secret;
	SecretProblem problem = secret_parse(value_text(text), default_kind, &secret);

	if (problem == SECRET_NOT_BASE64)
		refuse_secret("it is not base64", "Give whsec_ followed by base64, or leave it out to have one made.");
	if (problem == SECRET_WRONG_LENGTH)
		refuse_secret("it has the wrong length",
					  secret.kind == SECRET_HMAC ?
						  "An HMAC secret is whsec_ followed by the base64 of 16 to 128 bytes." :
						  "An Ed25519 key is 32 bytes; a private one may be followed by its public key.");
	if (problem == SECRET_MISMATCHED_HALVES)
		refuse_secret("its public key does not belong to its seed", "Pass the 32-byte seed alone.");
	return secret;
}

static Secret
read_signing_secret(Datum text, SecretKind default_kind)
{
	Secret secret = read_secret(text, default_kind);

	if (secret.kind == SECRET_PUBLIC)
		refuse_secret("a public key cannot sign", "Pass the private key, which begins with whsk_.");
	return secret;
}

static SecretKind
kind_for_signing(Datum signing)
{
	return strcmp(value_cstring(signing), "ed25519") == 0 ? SECRET_PRIVATE : SECRET_HMAC;
}

static Datum
secret_datum(const Secret *secret)
{
	char text[SECRET_TEXT_SIZE];

	secret_format(secret, text);
	return value_of_text(span_of(text));
}

Datum
vector_webhooks_clean_secret(PG_FUNCTION_ARGS)
{
	SecretKind kind = PG_ARGISNULL(1) ? SECRET_HMAC : kind_for_signing(PG_GETARG_DATUM(1));
	Secret secret;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	secret = read_signing_secret(PG_GETARG_DATUM(0), kind);
	if (!PG_ARGISNULL(1) && secret.kind != kind)
		refuse_secret("it is for the other kind of signing",
					  "A whsec_ secret goes with signing => 'hmac', and a whsk_ key with signing => 'ed25519'.");
	return secret_datum(&secret);
}

Datum
vector_webhooks_new_secret(PG_FUNCTION_ARGS)
{
	Secret secret = {.kind = kind_for_signing(PG_GETARG_DATUM(0)), .length = NEW_SECRET_BYTES};

	if (!pg_strong_random(secret.bytes, secret.length) || secret_complete(&secret) != SECRET_OK)
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a secret"));
	return secret_datum(&secret);
}

Datum
vector_webhooks_receiver_secret(PG_FUNCTION_ARGS)
{
	Secret secret = read_secret(PG_GETARG_DATUM(0), SECRET_HMAC);

	secret = secret_for_receiver(&secret);
	return secret_datum(&secret);
}

static Span
signed_content(const char *id, const char *timestamp, Datum body)
{
	return input_utf8(span_of(psprintf("%s.%s.%s", id, timestamp, value_cstring(body))));
}

Datum
vector_webhooks_sign(PG_FUNCTION_ARGS)
{
	Secret secret = read_signing_secret(PG_GETARG_DATUM(0), SECRET_HMAC);
	TimestampTz at = PG_GETARG_TIMESTAMPTZ(2);
	char signature[SIGNATURE_TEXT_SIZE];
	char *timestamp;

	if (TIMESTAMP_NOT_FINITE(at))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("cannot sign for an infinite time"),
				errhint("Pass the time of sending, such as now()."), errhidestmt(true));

	timestamp = psprintf(INT64_FORMAT, (int64) timestamptz_to_time_t(at));
	if (!signature_create(&secret, signed_content(value_cstring(PG_GETARG_DATUM(1)), timestamp, PG_GETARG_DATUM(3)),
						  signature))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not compute the signature"), errhidestmt(true));
	return value_of_text(span_of(signature));
}

/* Frameworks give a header's value as a string, a number, or a list of one. */
static char *
header_value(const JsonbValue *value)
{
	if (value == NULL)
		return NULL;
	if (value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data))
		value = getIthJsonbValueFromContainer(value->val.binary.data, 0);

	if (value != NULL && value->type == jbvNumeric)
		return DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(value->val.numeric)));
	if (value != NULL && value->type == jbvString)
	{
		Span text = input_trim((Span){value->val.string.val, value->val.string.len});

		return pnstrdup(text.start, text.length);
	}
	return NULL;
}

static char *
find_header(Jsonb *headers, const char *prefix, const char *suffix)
{
	char *name = psprintf("%s-%s", prefix, suffix);
	JsonbIterator *iterator = JsonbIteratorInit(&headers->root);
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY && pg_strcasecmp(pnstrdup(item.val.string.val, item.val.string.len), name) == 0)
		{
			JsonbIteratorNext(&iterator, &item, true);
			return header_value(&item);
		}
	}
	return NULL;
}

static bool
is_recent(const char *timestamp, int64 tolerance)
{
	char *end;
	double sent = (double) strtoll(timestamp, &end, 10);
	double age = (double) timestamptz_to_time_t(GetCurrentTimestamp()) - sent;

	return end != timestamp && *end == '\0' && Max(age, -age) * USECS_PER_SEC <= (double) tolerance;
}

/* Adds the checks that this header could cost to *checks. */
static bool
is_affordable(const Secret *secret, const char *signatures, int *checks)
{
	Span item;

	if (strlen(signatures) > MAX_SIGNATURE_HEADER_BYTES)
		return false;
	while (secret->kind != SECRET_HMAC && text_next_item(&signatures, " ", &item))
		*checks += text_skip(&item, "v1a,");
	return *checks <= MAX_ED25519_CHECKS;
}

static bool
verify_with_prefix(const Secret *secret, Jsonb *headers, const char *prefix, Datum body, int64 tolerance, int *checks)
{
	char *id = find_header(headers, prefix, "id");
	char *timestamp = find_header(headers, prefix, "timestamp");
	char *signatures = find_header(headers, prefix, "signature");

	return id != NULL && timestamp != NULL && signatures != NULL && is_recent(timestamp, tolerance) &&
		   is_affordable(secret, signatures, checks) &&
		   signature_verify(secret, signed_content(id, timestamp, body), signatures);
}

/* Never null: "IF NOT vector_verify(...)" must reject a request that lacks a part. */
Datum
vector_webhooks_verify(PG_FUNCTION_ARGS)
{
	static const char suffix[] = "-signature";
	const int suffix_length = sizeof(suffix) - 1;
	Secret secret;
	Jsonb *headers;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;
	int prefixes = 0;
	int checks = 0;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		PG_RETURN_BOOL(false);
	secret = read_secret(PG_GETARG_DATUM(0), SECRET_HMAC);
	headers = PG_GETARG_JSONB_P(1);

	/* An endpoint can have any header_prefix.  The sender of the headers does not get many tries. */
	iterator = JsonbIteratorInit(&headers->root);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE && prefixes < 8)
	{
		int length = token == WJB_KEY ? item.val.string.len - suffix_length : 0;

		if (length <= 0 || pg_strncasecmp(item.val.string.val + length, suffix, suffix_length) != 0)
			continue;
		CHECK_FOR_INTERRUPTS();
		prefixes++;
		if (verify_with_prefix(&secret, headers, pnstrdup(item.val.string.val, length), PG_GETARG_DATUM(2),
							   value_microseconds(PG_GETARG_INTERVAL_P(3)), &checks))
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

/*
 * scheme.c
 *		The ways in which senders sign webhooks, for signing and for verifying.
 */
#include "c.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "signing/scheme.h"

#define DIGEST_TEXT_SIZE (2 * EVP_MAX_MD_SIZE + 1)
#define ITEM_SEPARATORS ",; "

/* clang-format off */
const Scheme schemes[] = {
	{"Standard", "webhook-signature", "{id}.{timestamp}.{body}", "{signature}", .standard = true,
	 .timestamp_header = "webhook-timestamp", .id_header = "webhook-id"},
	{"Stripe", "Stripe-Signature", "{timestamp}.{body}", "t={timestamp},v1={signature}",
	 .id_path = "$.id"},
	{"GitHub", "X-Hub-Signature-256", "{body}", "sha256={signature}",
	 .id_header = "X-GitHub-Delivery", .type_header = "X-GitHub-Event"},
	{"Shopify", "X-Shopify-Hmac-Sha256", "{body}", "{signature}", .base64 = true,
	 .id_header = "X-Shopify-Event-Id", .type_header = "X-Shopify-Topic"},
	{"Slack", "X-Slack-Signature", "v0:{timestamp}:{body}", "v0={signature}",
	 .timestamp_header = "X-Slack-Request-Timestamp", .id_path = "$.event_id", .type_path = "$.event.type"},
	{"Paddle", "Paddle-Signature", "{timestamp}:{body}", "ts={timestamp};h1={signature}",
	 .id_path = "$.event_id", .type_path = "$.event_type"},
	{"Custom", NULL, "{body}", "{signature}"},
	{NULL},
};
/* clang-format on */

const Scheme *
scheme_find(Span name)
{
	for (size_t i = 0; schemes[i].name != NULL; i++)
	{
		if (name.length == strlen(schemes[i].name) && pg_strncasecmp(name.start, schemes[i].name, name.length) == 0)
			return &schemes[i];
	}
	return NULL;
}

/* If a pattern goes on with a placeholder, take it and return its part. */
static Span *
take_part(Span *pattern, Signed *parts)
{
	return text_skip(pattern, "{body}")		 ? &parts->body :
		   text_skip(pattern, "{signature}") ? &parts->signature :
		   text_skip(pattern, "{timestamp}") ? &parts->timestamp :
		   text_skip(pattern, "{id}")		 ? &parts->id :
											   NULL;
}

/* Counts each part's placeholders in its length. */
static const char *
count_parts(const char *text, bool is_header, Signed *counts)
{
	Span pattern = span_of(text);

	for (const char *c = text; *c != '\0'; c++)
	{
		if ((*c < ' ' || *c > '~') && (is_header || *c != '\n'))
			return "a pattern holds a character that is not printable ASCII";
	}
	for (text_take_until(&pattern, "{"); pattern.length > 0; text_take_until(&pattern, "{"))
	{
		Span *part = take_part(&pattern, counts);

		if (part == NULL)
			return "a pattern holds a placeholder other than {id}, {timestamp}, {body} and {signature}";
		if (++part->length > 1)
			return "a pattern holds a placeholder twice";
		if (is_header && pattern.length > 0 && *pattern.start == '{')
			return "nothing stands between two placeholders of \"value\"";
	}
	return NULL;
}

const char *
scheme_problem(const Scheme *scheme)
{
	Signed signs = {0};
	Signed value = {0};
	const char *problem = count_parts(scheme->signs, false, &signs);

	if (problem == NULL)
		problem = count_parts(scheme->value, true, &value);
	if (problem != NULL)
		return problem;
	if (signs.body.length == 0 || signs.signature.length > 0)
		return "\"signs\" must hold {body}, and cannot hold {signature}";
	if (value.signature.length == 0 || value.body.length > 0)
		return "\"value\" must hold {signature}, and cannot hold {body}";
	if (text_trim(span_of(scheme->value), false).length != strlen(scheme->value))
		return "\"value\" begins or ends with a space";
	return NULL;
}

static void
fill(const char *text, Signed parts, StringInfo out)
{
	Span pattern = span_of(text);

	while (pattern.length > 0)
	{
		const Span *part = take_part(&pattern, &parts);

		text_append(out, part != NULL ? *part : text_take(&pattern, 1));
		text_append(out, text_take_until(&pattern, "{"));
	}
}

static bool
write_digest(const Scheme *scheme, Span secret, Span content, char text[DIGEST_TEXT_SIZE])
{
	static const char hex[] = "0123456789abcdef";
	uint8 digest[EVP_MAX_MD_SIZE];
	size_t length = signature_hmac(scheme->hash, secret, content, digest);

	if (scheme->base64)
		EVP_EncodeBlock((unsigned char *) text, digest, (int) length);
	else
	{
		for (size_t i = 0; i < length; i++)
		{
			*text++ = hex[digest[i] >> 4];
			*text++ = hex[digest[i] & 15];
		}
		*text = '\0';
	}
	return length > 0;
}

static bool
write_signature(const Scheme *scheme, Span secret, const Signed *parts, char text[DIGEST_TEXT_SIZE])
{
	StringInfoData content;
	Secret key;
	bool ok;

	StaticAssertStmt(DIGEST_TEXT_SIZE >= SIGNATURE_TEXT_SIZE, "a standard signature must fit");
	initStringInfo(&content);
	fill(scheme->signs, *parts, &content);
	if (scheme->standard)
		ok = secret_parse(secret, SECRET_HMAC, &key) == SECRET_OK &&
			 signature_create(&key, (Span){content.data, content.len}, text);
	else
		ok = write_digest(scheme, secret, (Span){content.data, content.len}, text);
	text_free(&content);
	return ok;
}

bool
scheme_sign(const Scheme *scheme, Span secret, const Signed *parts, StringInfo out)
{
	char signature[DIGEST_TEXT_SIZE];
	Signed all = *parts;

	if (!write_signature(scheme, secret, parts, signature))
		return false;
	all.signature = span_of(signature);
	fill(scheme->value, all, out);
	return true;
}

/* If text fits the pattern, set the parts that it holds.  Each reaches up to the pattern's next literal. */
static bool
match(Span pattern, Span text, Signed *parts)
{
	Signed found = *parts;
	Span *part = NULL;

	do
	{
		Span literal = text_take_until(&pattern, "{");

		if (part != NULL)
			*part = literal.length > 0 ? text_take_before(&text, literal) : text_take(&text, text.length);
		if (!text_equals(literal, text_take(&text, literal.length)))
			return false;
	} while ((part = take_part(&pattern, &found)) != NULL);

	if (text.length == 0)
		*parts = found;
	return text.length == 0;
}

/* A value like t=1,v1=a is a list, whose items may come in any order, repeat, and have unknown neighbours. */
static const char *
separators_of(const Scheme *scheme)
{
	const char *list = scheme->value;
	Span item;

	while (text_next_item(&list, ITEM_SEPARATORS, &item))
	{
		if (*item.start == '{')
			return "";
	}
	return ITEM_SEPARATORS;
}

static bool
is_expected(const Scheme *scheme, Span given, Span expected)
{
	char folded[DIGEST_TEXT_SIZE];

	if (given.length != expected.length)
		return false;
	for (size_t i = 0; i < given.length; i++)
		folded[i] = (char) (scheme->base64 ? given.start[i] : pg_ascii_tolower(given.start[i]));
	return CRYPTO_memcmp(folded, expected.start, expected.length) == 0;
}

/* Read each item of a value into parts.  Returns whether one holds the expected signature, if that is given. */
static bool
read_value(const Scheme *scheme, const char *value, Signed *parts, const char *expected)
{
	const char *separators = separators_of(scheme);
	bool found = false;
	Span item;

	while (text_next_item(&value, separators, &item))
	{
		const char *patterns = scheme->value;
		Span pattern;

		while (text_next_item(&patterns, separators, &pattern))
		{
			if (match(pattern, item, parts) && expected != NULL)
				found |= is_expected(scheme, parts->signature, span_of(expected));
		}
	}
	return found;
}

static bool
is_signed(const Scheme *scheme, Span secret, const char *value, Signed parts)
{
	char expected[DIGEST_TEXT_SIZE];
	StringInfoData content;
	Secret key;
	bool ok;

	if (!scheme->standard)
		return write_signature(scheme, secret, &parts, expected) && read_value(scheme, value, &parts, expected);

	initStringInfo(&content);
	fill(scheme->signs, parts, &content);
	ok = secret_parse(secret, SECRET_HMAC, &key) == SECRET_OK &&
		 signature_verify(&key, (Span){content.data, content.len}, value);
	text_free(&content);
	return ok;
}

SchemeVerdict
scheme_verify(const Scheme *scheme, Span secret, const char *value, Signed *parts, double now, double tolerance)
{
	bool timed = strstr(scheme->signs, "{timestamp}") != NULL;
	double signed_at = now;

	if (strlen(value) > SCHEME_MAX_HEADER_BYTES)
		return VERDICT_MISMATCH;
	read_value(scheme, value, parts, NULL);
	if (strstr(scheme->signs, "{id}") != NULL && parts->id.length == 0)
		return VERDICT_NO_ID;
	if (timed && !timestamp_read(scheme->timestamp_format, parts->timestamp, &signed_at))
		return VERDICT_NO_TIMESTAMP;
	if (!is_signed(scheme, secret, value, *parts))
		return VERDICT_MISMATCH;
	return Max(now - signed_at, signed_at - now) <= tolerance ? VERDICT_GENUINE : VERDICT_UNTIMELY;
}

/*
 * secret.c
 *		Signing keys and their text form.
 */
#include "c.h"

#include <openssl/evp.h>

#include "common/base64.h"

#include "signing/secret.h"

static const char *const prefixes[] = {[SECRET_HMAC] = "whsec_", [SECRET_PRIVATE] = "whsk_", [SECRET_PUBLIC] = "whpk_"};

/* Bring URL-safe, unpadded or line-wrapped base64 into the standard form.  Returns its length, or -1. */
static int
standard_base64(Span text, char *out, int size)
{
	int length = 0;

	for (size_t i = 0; i < text.length; i++)
	{
		char c = text.start[i];

		if (c == '\r' || c == '\n')
			continue;
		if (length == size - 4)
			return -1;
		out[length++] = (char) (c == '-' ? '+' : c == '_' ? '/' : c);
	}
	while (length % 4 != 0)
		out[length++] = '=';
	return length;
}

SecretProblem
secret_parse(Span text, SecretKind default_kind, Secret *secret)
{
	char base64[SECRET_TEXT_SIZE];
	uint8 decoded[SECRET_TEXT_SIZE];
	int length;

	text = text_trim(text, true);
	secret->kind = default_kind;
	for (SecretKind kind = SECRET_HMAC; kind <= SECRET_PUBLIC; kind++)
	{
		size_t skip = strlen(prefixes[kind]);

		if (text.length >= skip && pg_strncasecmp(text.start, prefixes[kind], skip) == 0)
		{
			secret->kind = kind;
			text = (Span){text.start + skip, text.length - skip};
			break;
		}
	}

	length = standard_base64(text, base64, sizeof(base64));
	if (length < 0)
		return SECRET_WRONG_LENGTH;
	length = pg_b64_decode(base64, length, (void *) decoded, sizeof(decoded));
	if (length < 0)
		return SECRET_NOT_BASE64;
	if (length > SECRET_MAX_BYTES)
		return SECRET_WRONG_LENGTH;

	secret->length = length;
	memcpy(secret->bytes, decoded, length);
	return secret_complete(secret);
}

static SecretProblem
complete_private_key(Secret *secret)
{
	uint8 public_key[ED25519_KEY_BYTES];
	size_t length = sizeof(public_key);
	EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret->bytes, ED25519_KEY_BYTES);
	bool derived = key != NULL && EVP_PKEY_get_raw_public_key(key, public_key, &length) == 1;

	EVP_PKEY_free(key);
	if (!derived ||
		(secret->length > ED25519_KEY_BYTES && memcmp(secret->bytes + ED25519_KEY_BYTES, public_key, length) != 0))
		return SECRET_MISMATCHED_HALVES;
	memcpy(secret->bytes + ED25519_KEY_BYTES, public_key, length);
	secret->length = 2 * ED25519_KEY_BYTES;
	return SECRET_OK;
}

SecretProblem
secret_complete(Secret *secret)
{
	if (secret->kind == SECRET_HMAC)
		return secret->length >= SECRET_MIN_BYTES ? SECRET_OK : SECRET_WRONG_LENGTH;
	if (secret->kind == SECRET_PUBLIC)
		return secret->length == ED25519_KEY_BYTES ? SECRET_OK : SECRET_WRONG_LENGTH;
	if (secret->length != ED25519_KEY_BYTES && secret->length != 2 * ED25519_KEY_BYTES)
		return SECRET_WRONG_LENGTH;
	return complete_private_key(secret);
}

void
secret_format(const Secret *secret, char text[SECRET_TEXT_SIZE])
{
	size_t length = strlcpy(text, prefixes[secret->kind], SECRET_TEXT_SIZE);

	EVP_EncodeBlock((unsigned char *) text + length, secret->bytes, secret->length);
}

Secret
secret_for_receiver(const Secret *secret)
{
	Secret public_key = {.kind = SECRET_PUBLIC, .length = ED25519_KEY_BYTES};

	if (secret->kind != SECRET_PRIVATE)
		return *secret;
	memcpy(public_key.bytes, secret->bytes + ED25519_KEY_BYTES, ED25519_KEY_BYTES);
	return public_key;
}

/*
 * signature.c
 *		Standard Webhooks signatures.
 */
#include "c.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "common/base64.h"

#include "signing/signature.h"

#define HMAC_BYTES 32
#define ED25519_SIGNATURE_BYTES 64

static const char *
version_of(const Secret *secret)
{
	return secret->kind == SECRET_HMAC ? "v1," : "v1a,";
}

/* HMAC() would look the algorithm up each time, which takes longer than hashing a webhook. */
size_t
signature_hmac(Hash hash, Span key, Span content, uint8 *digest)
{
	static char *const names[] = {[HASH_SHA256] = "SHA256", [HASH_SHA1] = "SHA1", [HASH_SHA512] = "SHA512"};
	static EVP_MAC_CTX *contexts[lengthof(names)];
	EVP_MAC_CTX *context = contexts[hash];
	size_t length;

	if (context == NULL)
	{
		OSSL_PARAM choice[] = {OSSL_PARAM_construct_utf8_string("digest", names[hash], 0), OSSL_PARAM_END};
		EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);

		context = contexts[hash] = hmac != NULL ? EVP_MAC_CTX_new(hmac) : NULL;
		EVP_MAC_free(hmac);
		if (context == NULL || EVP_MAC_CTX_set_params(context, choice) != 1)
			return 0;
	}
	if (EVP_MAC_init(context, (const uint8 *) key.start, key.length, NULL) != 1 ||
		EVP_MAC_update(context, (const uint8 *) content.start, content.length) != 1 ||
		EVP_MAC_final(context, digest, &length, EVP_MAC_CTX_get_mac_size(context)) != 1)
		return 0;
	return length;
}

static bool
hmac_sign(const Secret *secret, Span content, uint8 *signature)
{
	return signature_hmac(HASH_SHA256, (Span){(const char *) secret->bytes, secret->length}, content, signature) > 0;
}

static bool
ed25519_sign(const Secret *secret, Span content, uint8 *signature)
{
	EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret->bytes, ED25519_KEY_BYTES);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t length = ED25519_SIGNATURE_BYTES;
	bool ok = key != NULL && context != NULL && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
			  EVP_DigestSign(context, signature, &length, (const uint8 *) content.start, content.length) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	return ok;
}

static bool
ed25519_verify(const Secret *secret, Span content, const uint8 *signature)
{
	Secret public_key = secret_for_receiver(secret);
	EVP_PKEY *key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key.bytes, ED25519_KEY_BYTES);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool ok = key != NULL && context != NULL && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
			  EVP_DigestVerify(context, signature, ED25519_SIGNATURE_BYTES, (const uint8 *) content.start,
							   content.length) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);

	/* The session's own TLS connection reads the same error queue. */
	ERR_clear_error();
	return ok;
}

bool
signature_create(const Secret *secret, Span content, char text[SIGNATURE_TEXT_SIZE])
{
	uint8 signature[ED25519_SIGNATURE_BYTES];
	bool hmac = secret->kind == SECRET_HMAC;
	size_t length = strlcpy(text, version_of(secret), SIGNATURE_TEXT_SIZE);

	if (secret->kind == SECRET_PUBLIC || !(hmac ? hmac_sign : ed25519_sign)(secret, content, signature))
		return false;
	EVP_EncodeBlock((unsigned char *) text + length, signature, hmac ? HMAC_BYTES : ED25519_SIGNATURE_BYTES);
	return true;
}

bool
signature_verify(const Secret *secret, Span content, const char *signatures)
{
	const char *version = version_of(secret);
	size_t skip = strlen(version);
	uint8 expected[HMAC_BYTES];
	Span item;

	if (secret->kind == SECRET_HMAC && !hmac_sign(secret, content, expected))
		return false;

	while (text_next_item(&signatures, " ", &item))
	{
		uint8 given[ED25519_SIGNATURE_BYTES + 2];
		int length;

		if (item.length <= skip || memcmp(item.start, version, skip) != 0)
			continue;
		length = pg_b64_decode(item.start + skip, (int) (item.length - skip), (void *) given, sizeof(given));
		if (secret->kind == SECRET_HMAC ? length == HMAC_BYTES && CRYPTO_memcmp(given, expected, HMAC_BYTES) == 0 :
										  length == ED25519_SIGNATURE_BYTES && ed25519_verify(secret, content, given))
			return true;
	}
	return false;
}

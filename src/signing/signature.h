/*
 * signature.h
 *		Standard Webhooks signatures.  What is signed is "<id>.<timestamp>.<body>".
 */
#ifndef VECTOR_SIGNATURE_H
#define VECTOR_SIGNATURE_H

#include "signing/secret.h"

#define SIGNATURE_TEXT_SIZE 96

typedef enum Hash
{
	HASH_SHA256,
	HASH_SHA1,
	HASH_SHA512
} Hash;

/* digest needs room for that of the hash.  Returns its length, or 0 if OpenSSL fails. */
extern size_t signature_hmac(Hash hash, Span key, Span content, uint8 *digest);

/* Write "v1,<base64>" or "v1a,<base64>".  False for a public key, or if OpenSSL fails. */
extern bool signature_create(const Secret *secret, Span content, char text[SIGNATURE_TEXT_SIZE]);

/* Whether any signature in a space-separated list is this secret's. */
extern bool signature_verify(const Secret *secret, Span content, const char *signatures);

#endif

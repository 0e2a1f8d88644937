/*
 * secret.h
 *		Signing keys and their text form.
 */
#ifndef VECTOR_SECRET_H
#define VECTOR_SECRET_H

#include "base/text.h"

/* The specification asks for 24 to 64 bytes, but other senders' secrets are both shorter and longer. */
#define SECRET_MIN_BYTES 16
#define SECRET_MAX_BYTES 128
#define ED25519_KEY_BYTES 32
#define SECRET_TEXT_SIZE 192

typedef enum SecretKind
{
	SECRET_HMAC,	/* whsec_ */
	SECRET_PRIVATE, /* whsk_: an Ed25519 seed, then its public key */
	SECRET_PUBLIC	/* whpk_ */
} SecretKind;

typedef struct Secret
{
	SecretKind kind;
	int length;
	uint8 bytes[SECRET_MAX_BYTES];
} Secret;

typedef enum SecretProblem
{
	SECRET_OK,
	SECRET_NOT_BASE64,
	SECRET_WRONG_LENGTH,
	SECRET_MISMATCHED_HALVES
} SecretProblem;

/* Text without a prefix is taken to be of default_kind. */
extern SecretProblem secret_parse(Span text, SecretKind default_kind, Secret *secret);

/* Check a secret whose kind, length and bytes are set, and add the public key to a bare seed. */
extern SecretProblem secret_complete(Secret *secret);

extern void secret_format(const Secret *secret, char text[SECRET_TEXT_SIZE]);

/* What a receiver needs to verify this secret's signatures. */
extern Secret secret_for_receiver(const Secret *secret);

#endif

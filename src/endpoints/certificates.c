/*
 * certificates.c
 *		Checking an endpoint's client certificate, key and authorities when they are stored.
 *
 * The worker will use them in every handshake, so what that costs is bounded here.
 * Nothing raises an error while it holds one of OpenSSL's objects.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "store/values.h"

#define MAX_KEY_BITS 4096

PG_FUNCTION_INFO_V1(vector_webhooks_certificate_validity);
PG_FUNCTION_INFO_V1(vector_webhooks_tls_key_problem);

static int
refuse_password(char *buffer, int size, int writing, void *unused)
{
	return -1;
}

static X509 *
read_certificate(Span pem)
{
	BIO *input = BIO_new_mem_buf(pem.start, (int) pem.length);
	X509 *certificate = input != NULL ? PEM_read_bio_X509(input, NULL, refuse_password, NULL) : NULL;

	BIO_free(input);
	return certificate;
}

static EVP_PKEY *
read_key(Span pem)
{
	BIO *input = BIO_new_mem_buf(pem.start, (int) pem.length);
	EVP_PKEY *key = input != NULL ? PEM_read_bio_PrivateKey(input, NULL, refuse_password, NULL) : NULL;

	BIO_free(input);
	return key;
}

static bool
read_time(const ASN1_TIME *time, Datum *timestamp)
{
	struct tm parts;

	if (!ASN1_TIME_to_tm(time, &parts))
		return false;
	*timestamp = TimestampTzGetDatum(time_t_to_timestamptz(timegm(&parts)));
	return true;
}

/* From when and until when one certificate is valid.  Null if it cannot be read. */
Datum
vector_webhooks_certificate_validity(PG_FUNCTION_ARGS)
{
	X509 *certificate = read_certificate(value_text(PG_GETARG_DATUM(0)));
	Datum times[2];
	bool readable = certificate != NULL && read_time(X509_get0_notBefore(certificate), &times[0]) &&
					read_time(X509_get0_notAfter(certificate), &times[1]);

	X509_free(certificate);
	ERR_clear_error();
	if (!readable)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(
		construct_array(times, 2, TIMESTAMPTZOID, sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

/* Signing works with the private numbers, whose size the modulus does not limit in a key that was made up. */
static bool
is_affordable(const EVP_PKEY *key)
{
	OSSL_PARAM *numbers = NULL;
	bool affordable;

	if (!EVP_PKEY_is_a(key, "RSA") && !EVP_PKEY_is_a(key, "RSA-PSS"))
		return EVP_PKEY_is_a(key, "EC") || EVP_PKEY_is_a(key, "ED25519");

	affordable = EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &numbers) == 1;
	for (const OSSL_PARAM *number = numbers; affordable && number->key != NULL; number++)
	{
		bool full_size = strcmp(number->key, "n") == 0 || strcmp(number->key, "d") == 0;

		affordable = number->data_size * BITS_PER_BYTE <= (full_size ? MAX_KEY_BITS : MAX_KEY_BITS / 2 + 64);
	}
	OSSL_PARAM_free(numbers);
	return affordable;
}

/* Comparing public halves would accept a key whose private half is wrong. */
static bool
signs_for(EVP_PKEY *key, const X509 *certificate)
{
	static const unsigned char message[] = "a test";
	unsigned char signature[MAX_KEY_BITS / BITS_PER_BYTE];
	size_t length = sizeof(signature);
	EVP_MD_CTX *signer = EVP_MD_CTX_new();
	EVP_MD_CTX *verifier = EVP_MD_CTX_new();
	bool matches = signer != NULL && verifier != NULL && X509_check_private_key(certificate, key) == 1 &&
				   EVP_DigestSignInit(signer, NULL, NULL, NULL, key) == 1 &&
				   EVP_DigestSign(signer, signature, &length, message, sizeof(message)) == 1 &&
				   EVP_DigestVerifyInit(verifier, NULL, NULL, NULL, X509_get0_pubkey(certificate)) == 1 &&
				   EVP_DigestVerify(verifier, signature, length, message, sizeof(message)) == 1;

	EVP_MD_CTX_free(signer);
	EVP_MD_CTX_free(verifier);
	return matches;
}

static bool
meets_system_policy(X509 *certificate)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	bool accepted = context != NULL && SSL_CTX_use_certificate(context, certificate) == 1;

	SSL_CTX_free(context);
	return accepted;
}

static const char *
problem_of(X509 *certificate, EVP_PKEY *key)
{
	if (certificate == NULL || key == NULL)
		return "is damaged";
	if (!is_affordable(key))
		return "is not RSA of up to " CppAsString2(MAX_KEY_BITS) " bits, ECDSA or Ed25519";
	if (!signs_for(key, certificate))
		return "does not belong to the certificate";
	if (!meets_system_policy(certificate))
		return "or its certificate is too weak for this server's TLS policy";
	return NULL;
}

/* How a sentence that begins "the key" goes on.  Null if the key and the certificate can be used together. */
Datum
vector_webhooks_tls_key_problem(PG_FUNCTION_ARGS)
{
	Span certificate_pem = value_text(PG_GETARG_DATUM(0));
	Span key_pem = value_text(PG_GETARG_DATUM(1));
	X509 *certificate = read_certificate(certificate_pem);
	EVP_PKEY *key = read_key(key_pem);
	const char *problem = problem_of(certificate, key);

	X509_free(certificate);
	EVP_PKEY_free(key);
	ERR_clear_error();
	if (problem == NULL)
		PG_RETURN_NULL();
	return value_of_text(span_of(problem));
}

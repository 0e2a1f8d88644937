/* Secrets as people paste them, and published check values. */
#include "c.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "check.h"
#include "signing/signature.h"

/* RFC 8032, section 7.1, tests 1 to 3: seed, public key, message, signature. */
static const char *const rfc8032[][4] = {
	{"9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
	 "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a", "",
	 "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
	 "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b"},
	{"4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
	 "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c", "\x72",
	 "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
	 "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00"},
	{"c5aa8df43f9f837bedb7442f31dcb7b166d38535076f094b85ce3a2e0b4458f7",
	 "fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025", "\xaf\x82",
	 "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac"
	 "18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a"},
};

static void
encode_hex(char *out, const char *prefix, const char *hex)
{
	long length;
	unsigned char *bytes = OPENSSL_hexstr2buf(hex, &length);

	EVP_EncodeBlock((unsigned char *) out + strlcpy(out, prefix, 8), bytes, (int) length);
	OPENSSL_free(bytes);
}

static bool
reads_as(const char *pasted, const char *clean)
{
	char text[SECRET_TEXT_SIZE];
	Secret secret;

	if (secret_parse(span_of(pasted), SECRET_HMAC, &secret) != SECRET_OK)
		return false;
	secret_format(&secret, text);
	return strcmp(text, clean) == 0;
}

static SecretProblem
problem_of(const char *text)
{
	Secret secret;

	return secret_parse(span_of(text), SECRET_HMAC, &secret);
}

static void
check_ed25519(const char *const vector[4])
{
	char text[SECRET_TEXT_SIZE];
	char expected[SIGNATURE_TEXT_SIZE];
	char signature[SIGNATURE_TEXT_SIZE];
	Secret private_key;
	Secret public_key;

	encode_hex(text, "whsk_", vector[0]);
	CHECK(secret_parse(span_of(text), SECRET_HMAC, &private_key) == SECRET_OK);
	public_key = secret_for_receiver(&private_key);
	secret_format(&public_key, text);
	encode_hex(expected, "whpk_", vector[1]);
	CHECK(strcmp(text, expected) == 0);

	encode_hex(expected, "v1a,", vector[3]);
	CHECK(signature_create(&private_key, span_of(vector[2]), signature) && strcmp(signature, expected) == 0);
	CHECK(signature_verify(&public_key, span_of(vector[2]), signature));
	CHECK(!signature_verify(&public_key, span_of("other"), signature));
	CHECK(!signature_create(&public_key, span_of(""), signature));

	secret_format(&private_key, text);
	CHECK(reads_as(text, text));
	private_key.bytes[40] ^= 1;
	CHECK(secret_complete(&private_key) == SECRET_MISMATCHED_HALVES);
}

int
main(void)
{
	const char *clean = "whsec_+/+/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==";
	Span content = span_of("msg_p5jXN8AQM9LWM0D4loKWxJek.1614265330.{\"test\": 2432232314}");
	char signature[SIGNATURE_TEXT_SIZE];
	Secret secret;

	CHECK(secret_parse(span_of("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), SECRET_HMAC, &secret) == SECRET_OK);
	CHECK(signature_create(&secret, content, signature));
	CHECK(strcmp(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=") == 0);
	CHECK(signature_verify(&secret, content, "v1,AAAA v2,x  v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="));
	CHECK(!signature_verify(&secret, content, "v1,g0hM9SsE v1, v1a,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="));

	for (size_t i = 0; i < lengthof(rfc8032); i++)
		check_ed25519(rfc8032[i]);

	CHECK(reads_as(" whsec_+/+/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAA==\r\n", clean));
	CHECK(reads_as("\xef\xbb\xbfWHSEC_+/+/AAAAAAAAAAAA\nAAAAAAAAAAAAAAAAAA=\xc2\xa0", clean));
	CHECK(reads_as("-_-_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", clean));

	CHECK(problem_of("") == SECRET_WRONG_LENGTH);
	CHECK(problem_of("whsec_AAAAAAAAAAAAAAAAAAAA") == SECRET_WRONG_LENGTH);
	CHECK(problem_of("whsec_AAAAAAAAAAAAAAAAAAAAAA==") == SECRET_OK);
	CHECK(problem_of("whsec_correct horse battery staple, again!") == SECRET_NOT_BASE64);
	return 0;
}

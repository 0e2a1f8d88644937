/* A secret that is accepted keeps its value through its text form, however it was pasted. */
#include "fuzz.h"

#include "signing/secret.h"

static void
require_round_trip(const Secret *secret)
{
	char text[SECRET_TEXT_SIZE];
	char pasted[SECRET_TEXT_SIZE + 8];
	Secret again;

	secret_format(secret, text);
	snprintf(pasted, sizeof(pasted), " \t%s\r\n", text);
	REQUIRE(secret_parse(span_of(pasted), SECRET_HMAC, &again) == SECRET_OK);
	REQUIRE(again.kind == secret->kind && again.length == secret->length);
	REQUIRE(memcmp(again.bytes, secret->bytes, again.length) == 0);
}

static void
fuzz(Span bytes, const char *string)
{
	Secret secret;
	Secret for_receiver;

	if (secret_parse(bytes, SECRET_HMAC, &secret) != SECRET_OK)
		return;
	REQUIRE(secret.length >= SECRET_MIN_BYTES && secret.length <= SECRET_MAX_BYTES);
	require_round_trip(&secret);

	for_receiver = secret_for_receiver(&secret);
	REQUIRE(for_receiver.kind != SECRET_PRIVATE);
	require_round_trip(&for_receiver);
}

/* No header verifies what was never signed, and no neighbour in the header hides a true signature. */
#include "fuzz.h"

#include "signing/signature.h"

static void
fuzz(Span bytes, const char *string)
{
	const Secret secret = {.kind = SECRET_HMAC, .length = SECRET_MIN_BYTES};
	char signature[SIGNATURE_TEXT_SIZE];
	size_t size = strlen(string) + 1 + sizeof(signature);
	char *header = malloc(size);

	/* The header is its own content, so that the fuzzer cannot learn a signature from comparisons. */
	REQUIRE(!signature_verify(&secret, bytes, string));

	REQUIRE(signature_create(&secret, bytes, signature));
	snprintf(header, size, "%s %s", string, signature);
	REQUIRE(signature_verify(&secret, bytes, header));
	free(header);
}

/* A token server's answer: whatever comes out of it is safe in a header, and lasts a bounded time. */
#include "fuzz.h"

#include "worker/http/token_answer.h"

static bool
is_visible(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return *text == '\0';
}

static void
fuzz(Span bytes, const char *string)
{
	TokenAnswer answer;

	token_answer_parse(bytes, &answer);
	REQUIRE(is_visible(answer.access_token) && is_visible(answer.error));
	REQUIRE(strlen(answer.access_token) <= bytes.length);
	REQUIRE(answer.usable_us >= 0 && answer.usable_us <= INT64CONST(30) * 86400 * 1000000);
}

#include "c.h"

#include "check.h"
#include "worker/http/token_answer.h"

static TokenAnswer answer;

static bool
gives(const char *body, const char *token, int64 usable_s)
{
	token_answer_parse(span_of(body), &answer);
	return strcmp(answer.access_token, token) == 0 && answer.usable_us == usable_s * 1000000;
}

int
main(void)
{
	static char long_token[MAX_TOKEN_BYTES + 64];

	CHECK(gives("{\"access_token\":\"abc\",\"expires_in\":600}", "abc", 540));
	CHECK(gives("\xef\xbb\xbf {\n \"expires_in\" : \"8\" , \"access_token\" : \"a\\/b\\u003d\"\n}\n", "a/b=", 6));
	CHECK(gives("{\"access_token\":\"a\",\"x\":{\"access_token\":\"b\",\"y\":[\"}\\\"\"]}}", "a", 3540));
	CHECK(gives("{\"access_token\":\"a\",\"expires_in\":null}", "a", 3540));
	CHECK(gives("{\"access_token\":\"a\",\"expires_in\":1e999}", "a", 30 * 86400 - 60));

	CHECK(gives("{}", "", 3540));
	CHECK(gives("{\"access_token\":17}", "", 3540));
	CHECK(gives("{\"access_token\":\"a\\r\\nX: y\"}", "", 3540));
	CHECK(gives("{\"access_token\":\"a\\u000ab\"}", "", 3540));
	CHECK(gives("{\"error\":\"invalid_client\"}", "", 3540) && strcmp(answer.error, "invalid_client") == 0);
	snprintf(long_token, sizeof(long_token), "{\"access_token\":\"%0*d\"}", MAX_TOKEN_BYTES + 1, 0);
	CHECK(gives(long_token, "", 3540));

	CHECK(gives("", "", 3540));
	CHECK(gives("<html>", "", 3540));
	CHECK(gives("{\"access_token\":\"abc", "", 3540));
	CHECK(gives("[{\"access_token\":\"abc\"}]", "", 3540));
	return 0;
}

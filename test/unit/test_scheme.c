/* Signature schemes: published check values, and the reading of headers. */
#include "c.h"

#include "check.h"
#include "signing/scheme.h"

static const char *
sign(const Scheme *scheme, const char *secret, const char *timestamp, const char *body)
{
	Signed parts = {span_of("id"), span_of(timestamp), span_of(body)};
	static StringInfoData value;

	if (value.data == NULL)
		initStringInfo(&value);
	resetStringInfo(&value);
	CHECK(scheme_sign(scheme, span_of(secret), &parts, &value));
	return value.data;
}

/* pattern is a header in which %s stands for the signature of "body" at the time 1000. */
static SchemeVerdict
verify(const char *name, const char *pattern, double now)
{
	const Scheme *scheme = scheme_find(span_of(name));
	Signed parts = {span_of(""), span_of(""), span_of("body")};
	const char *slot = strstr(pattern, "%s");
	char header[2 * SCHEME_MAX_HEADER_BYTES];

	snprintf(header, sizeof(header), "%.*s%s%s", (int) (slot - pattern), pattern,
			 strrchr(sign(scheme, "key", "1000", "body"), '=') + 1, slot + 2);
	return scheme_verify(scheme, span_of("key"), header, &parts, now, 300);
}

static bool
is_allowed(const char *signs, const char *value)
{
	return scheme_problem(&(Scheme){.signs = signs, .value = value}) == NULL;
}

int
main(void)
{
	Scheme custom = *scheme_find(span_of("custom"));
	const char *rfc_text = "what do ya want for nothing?";

	/* Test case 2 of RFC 2202 and RFC 4231. */
	CHECK(strcmp(sign(scheme_find(span_of("github")), "Jefe", "", rfc_text),
				 "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843") == 0);
	custom.hash = HASH_SHA1;
	CHECK(strcmp(sign(&custom, "Jefe", "", rfc_text), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79") == 0);
	custom.hash = HASH_SHA512;
	CHECK(strncmp(sign(&custom, "Jefe", "", rfc_text), "164b7a7bfcf819e2e395fbe73b56e0a3", 32) == 0);

	CHECK(verify("stripe", "t=1000,v1=%s", 1300) == VERDICT_GENUINE);
	CHECK(verify("stripe", "t=1000,v1=%s", 1301) == VERDICT_UNTIMELY);
	CHECK(verify("stripe", "t=1000,v1=%s", 699) == VERDICT_UNTIMELY);
	CHECK(verify("stripe", "v1=old, v1=%s, v0=x,t=1000", 1000) == VERDICT_GENUINE);
	CHECK(verify("stripe", "t=1000,v0=%s", 1000) == VERDICT_MISMATCH);
	CHECK(verify("stripe", "t=1000,v1=%s0", 1000) == VERDICT_MISMATCH);
	CHECK(verify("stripe", "v1=%s", 1000) == VERDICT_NO_TIMESTAMP);
	CHECK(verify("paddle", "ts=1000;h1=%s;h1=new", 1000) == VERDICT_GENUINE);
	CHECK(verify("github", "sha256=%s", 1e9) == VERDICT_GENUINE);

	/* A second timestamp cannot make an old signature recent. */
	CHECK(verify("stripe", "t=1000,v1=%s,t=5000", 5000) != VERDICT_GENUINE);
	CHECK(verify("stripe", "t=5000,t=1000,v1=%s", 5000) != VERDICT_GENUINE);

	CHECK(is_allowed("{id}{timestamp}\n{body}", "t={timestamp} {signature}"));
	CHECK(!is_allowed("{body}{body}", "{signature}"));
	CHECK(!is_allowed("{body}", "{timestamp}{signature}"));
	CHECK(!is_allowed("{body}", "{signature}\r"));
	CHECK(!is_allowed("{body}", "none"));
	return 0;
}

/* No header verifies what was never signed, and each scheme verifies what it signs. */
#include "fuzz.h"

#include "signing/scheme.h"

#define SECRET span_of("whsec_plJ3nmyCDGBKInavdOK15jsl")

static const char *const names[] = {"standard", "stripe", "github", "shopify", "slack", "paddle"};

static bool
is_kept_or_within(Span part, Span before, const char *value)
{
	return (part.start == before.start && part.length == before.length) ||
		   (part.start >= value && part.start + part.length <= value + strlen(value));
}

/* The caller reads the parts afterwards, so they must lie in its own memory. */
static SchemeVerdict
verify(const Scheme *scheme, const char *value, Signed given)
{
	Signed parts = given;
	SchemeVerdict verdict = scheme_verify(scheme, SECRET, value, &parts, 1, 0);

	REQUIRE(is_kept_or_within(parts.id, given.id, value));
	REQUIRE(is_kept_or_within(parts.timestamp, given.timestamp, value));
	REQUIRE(is_kept_or_within(parts.signature, given.signature, value));
	return verdict;
}

/* The input is the pattern of a custom header.  Whatever it is, it must not break the header's line. */
static void
fuzz_pattern(const char *pattern, const Signed *parts)
{
	Scheme scheme = *scheme_find(span_of("custom"));
	StringInfoData value;

	scheme.value = pattern;
	if (scheme_problem(&scheme) != NULL)
		return;
	initStringInfo(&value);
	REQUIRE(scheme_sign(&scheme, SECRET, parts, &value));
	REQUIRE(strcspn(value.data, "\r\n") == (size_t) value.len);
	REQUIRE(verify(&scheme, pattern, *parts) != VERDICT_GENUINE);
	text_free(&value);
}

static void
fuzz(Span bytes, const char *string)
{
	/* The header is its own body, so that the fuzzer cannot learn a signature from comparisons. */
	const Signed parts = {span_of("id"), span_of("1"), bytes};
	const Scheme *scheme = scheme_find(span_of(names[bytes.length % lengthof(names)]));
	StringInfoData value;

	REQUIRE(verify(scheme, string, parts) != VERDICT_GENUINE);
	fuzz_pattern(string, &parts);

	/* Signing does not depend on what the bytes are, and is the slow part. */
	if (bytes.length > 2 * lengthof(names))
		return;
	initStringInfo(&value);
	REQUIRE(scheme_sign(scheme, SECRET, &parts, &value));
	REQUIRE(verify(scheme, value.data, parts) == VERDICT_GENUINE);
	text_free(&value);
}

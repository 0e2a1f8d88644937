/*
 * token_answer.c
 *		What an OAuth2 token server answered (RFC 6749, sections 5.1 and 5.2).
 */
#include "c.h"

#include "base/json.h"
#include "worker/http/token_answer.h"

/* For a token that comes without a lifetime.  If that is too long, a 401 says so. */
#define ASSUMED_LIFETIME_S 3600.0
#define MAX_LIFETIME_S (30 * 86400.0)
#define MAX_MARGIN_S 60.0

static Span
member(Span body, const char *path)
{
	size_t cost = 0;

	return body.length <= MAX_TOKEN_ANSWER_BYTES ? json_find(text_trim(body, true), span_of(path), &cost) : span_of("");
}

/* Copy a JSON string of visible ASCII that fits.  Anything else gives an empty word. */
static void
read_word(Span value, char *word, int size)
{
	StringInfoData text;
	bool visible = true;

	initStringInfo(&text);
	if (value.length >= 2 && value.start[0] == '"' && value.start[value.length - 1] == '"')
		json_unescape(&text, json_unquote(value), size);
	for (int i = 0; i < text.len; i++)
		visible &= text.data[i] > ' ' && text.data[i] <= '~';
	strlcpy(word, visible && text.len < size ? text.data : "", size);
	text_free(&text);
}

/* Some servers put the number in a string. */
static double
read_lifetime(Span value)
{
	char digits[32];
	double seconds = text_copy(json_unquote(value), digits, sizeof(digits)) ? strtod(digits, NULL) : 0;

	return seconds > 0 ? Min(seconds, MAX_LIFETIME_S) : ASSUMED_LIFETIME_S;
}

void
token_answer_parse(Span body, TokenAnswer *answer)
{
	double lifetime = read_lifetime(member(body, "$.expires_in"));

	read_word(member(body, "$.access_token"), answer->access_token, sizeof(answer->access_token));
	read_word(member(body, "$.error"), answer->error, sizeof(answer->error));
	answer->usable_us = (int64) ((lifetime - Min(MAX_MARGIN_S, lifetime / 4)) * 1e6);
}

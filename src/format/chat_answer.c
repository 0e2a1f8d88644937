/*
 * chat_answer.c
 *		Where the chat services' answers mean something else than HTTP says.
 */
#include "c.h"

#include "format/chat_answer.h"

#define NOT_FOUND 404
#define MAX_WAIT_SECONDS 86400.0

/* Before this version of its API, which a URL without one gets too, Discord's Retry-After is in milliseconds. */
#define DISCORD_SECONDS_SINCE 8

static const struct
{
	const char *format;
	const char *domains[2];
} services[] = {
	[SERVICE_SLACK] = {"slack", {"hooks.slack.com", "hooks.slack-gov.com"}},
	[SERVICE_TEAMS] = {"teams", {"webhook.office.com"}},
	[SERVICE_DISCORD] = {"discord", {"discord.com", "discordapp.com"}},
};

static bool
is_within(Span host, const char *const *domains)
{
	for (size_t i = 0; i < lengthof(services[0].domains) && domains[i] != NULL; i++)
	{
		Span domain = span_of(domains[i]);
		Span rest = host;
		Span before = text_take(&rest, host.length - Min(host.length, domain.length));

		if (text_equals(rest, domain) && (before.length == 0 || before.start[before.length - 1] == '.'))
			return true;
	}
	return false;
}

ChatService
chat_service(Span format, Span url)
{
	Span host = text_skip(&url, "https://") ? text_take_until(&url, ":/") : span_of("");

	for (ChatService service = SERVICE_SLACK; service < lengthof(services); service++)
	{
		if (text_equals(format, span_of(services[service].format)) || is_within(host, services[service].domains))
			return service;
	}
	return SERVICE_NONE;
}

/* Drops all up to the end of the first such string, if there is one. */
static bool
skip_past(Span *rest, const char *string)
{
	text_take_before(rest, span_of(string));
	return text_skip(rest, string);
}

/* Left to itself, Discord answers 204 before it has tried to post. */
const char *
chat_confirmation(ChatService service, Span url)
{
	if (service != SERVICE_DISCORD)
		return "";
	if (!skip_past(&url, "?"))
		return "?wait=true";
	return text_skip(&url, "wait=") || skip_past(&url, "&wait=") ? "" : "&wait=true";
}

/* Teams' connectors answer 200, and put the status that they got from Teams in the body. */
int
chat_true_status(ChatService service, int status, Span body)
{
	char digits[sizeof("429")];
	long told;

	if (service != SERVICE_TEAMS || status != 200 || !skip_past(&body, "Teams endpoint returned HTTP error "))
		return status;
	text_copy(text_take(&body, sizeof(digits) - 1), digits, sizeof(digits));
	told = strtol(digits, NULL, 10);
	return told >= 400 ? (int) told : status;
}

/* Slack's 404 can also be about the channel that one message names. */
bool
chat_is_gone(ChatService service, int status, Span body)
{
	return status == NOT_FOUND &&
		   (service == SERVICE_DISCORD ||
			(service == SERVICE_SLACK && (text_skip(&body, "no_service") || text_skip(&body, "no_team"))));
}

static double
read_amount(const char *text)
{
	double amount = text != NULL ? strtod(text, NULL) : 0;

	return amount > 0 ? amount : 0;
}

static bool
counts_in_seconds(Span url)
{
	char digits[sizeof("999")];

	return skip_past(&url, "/api/v") && text_copy(text_take_until(&url, "/"), digits, sizeof(digits)) &&
		   strtol(digits, NULL, 10) >= DISCORD_SECONDS_SINCE;
}

/* Retry-After is the longer of the two when the limit is one that the channel's webhooks share. */
int64
chat_discord_wait(Span url, const char *retry_after, const char *reset_after)
{
	double asked = read_amount(retry_after) / (counts_in_seconds(url) ? 1 : 1000);
	double reset = read_amount(reset_after);
	double seconds = Max(asked, reset);

	return (int64) (Min(seconds, MAX_WAIT_SECONDS) * 1000000);
}

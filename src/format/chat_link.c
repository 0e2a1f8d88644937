/*
 * chat_link.c
 *		Where in a link a template's value lands, and how it is written there.
 */
#include "c.h"

#include "format/chat_link.h"

#define MAX_PORT_DIGITS 5

static bool
is_among(char c, const char *characters)
{
	return c != '\0' && strchr(characters, c) != NULL;
}

static bool
ends_link(LinkForm form, char c)
{
	static const char *const endings[] = {[LINK_NONE] = "",
										  [LINK_BARE] = " \t\n<>)\"|*`",
										  [LINK_ANGLE] = " \t\n>|",
										  [LINK_PAREN] = " \t\n)",
										  [LINK_FIELD] = ""};

	return is_among(c, endings[form]);
}

static LinkPart
part_after(const ChatLink *link, char c)
{
	if (link->part <= PART_OPAQUE && c == '/' && link->last[0] == '/' && link->last[1] == ':')
		return PART_HOST;
	if (link->part != PART_START && is_among(c, "?#"))
		return PART_QUERY;
	if (link->part == PART_HOST && c == '/')
		return PART_PATH;
	return Max(link->part, PART_OPAQUE);
}

void
chat_link_advance(ChatLink *link, char c)
{
	if (ends_link(link->form, c))
		link->form = LINK_NONE;
	if (link->form == LINK_NONE)
		link->part = PART_START;

	if (link->form == LINK_NONE && c == '<' && link->knows_angle)
		link->form = LINK_ANGLE;
	else if (link->form != LINK_FIELD && c == '(' && link->last[0] == ']' && link->knows_paren)
	{
		link->form = LINK_PAREN;
		link->part = PART_START;
	}
	else if (!(link->form == LINK_PAREN && link->part == PART_START && c == '<'))
		link->part = part_after(link, c);

	if (link->form == LINK_NONE && link->part == PART_HOST)
		link->form = LINK_BARE;
	link->last[1] = link->last[0];
	link->last[0] = c;
}

static bool
consists_of(Span text, const char *punctuation)
{
	for (size_t i = 0; i < text.length; i++)
	{
		if (!text_is_alphanumeric(text.start[i]) && !IS_HIGHBIT_SET(text.start[i]) &&
			!is_among(text.start[i], punctuation))
			return false;
	}
	return text.length > 0;
}

static bool
contains(Span text, const char *string)
{
	text_take_before(&text, span_of(string));
	return text.length > 0;
}

bool
chat_link_is_url(Span text, bool host_needs_dot)
{
	Span scheme = text_take_before(&text, span_of("://"));
	Span authority;
	Span host;

	if (scheme.length < 4 || scheme.length > 5 || pg_strncasecmp(scheme.start, "https", scheme.length) != 0 ||
		!text_skip(&text, "://"))
		return false;
	authority = text_take_until(&text, "/?#");
	host = text_take_until(&authority, ":");
	if (text_skip(&authority, ":") && !(text_is_digits(authority) && authority.length <= MAX_PORT_DIGITS))
		return false;
	return consists_of(host, ".-_") && *host.start != '.' && !contains(host, "..") &&
		   (contains(host, ".") || !host_needs_dot);
}

/* A value like owner/name keeps its slashes, where they cannot change the host or climb out of the template's path. */
static bool
is_plain_path(const ChatLink *link, Span value)
{
	bool ends_host = link->part == PART_HOST && text_is_alphanumeric(link->last[0]) && *value.start == '/';

	return (link->part == PART_PATH || ends_host) && consists_of(value, "/.-_") && !contains(value, "..");
}

/* What needs no encoding, apart from letters and digits. */
static const char *
kept_punctuation(const ChatLink *link, Span value)
{
	if (link->part == PART_START)
		return link->form == LINK_FIELD ? "-._~:/?#[]@!$&'()*+,;=%" : "-._~:/?#@!$&'+,;=%";
	if (link->part == PART_OPAQUE)
		return "-._@+";
	return is_plain_path(link, value) ? "-._/" : "-._";
}

void
chat_link_encode(ChatLink *link, Span value, StringInfo out)
{
	const char *kept = value.length > 0 ? kept_punctuation(link, value) : "";

	for (size_t i = 0; i < value.length; i++)
	{
		char c = value.start[i];
		bool begins_emphasis =
			link->form == LINK_BARE && c == '_' && (i == 0 || !text_is_alphanumeric(value.start[i - 1]));

		if (text_is_alphanumeric(c) || (is_among(c, kept) && !begins_emphasis) ||
			(IS_HIGHBIT_SET(c) && link->part == PART_START))
			appendStringInfoChar(out, c);
		else
			appendStringInfo(out, "%%%02X", (unsigned char) c);
	}
	if (link->part == PART_START)
		link->part = contains(value, "?") || contains(value, "#") ? PART_QUERY : PART_PATH;
	link->last[0] = link->last[1] = '\0';
}

/*
 * url.c
 *		Checking and normalising the URLs that users give.
 *
 * This is for early, clear errors.  The guard that counts is in worker/http/route.c,
 * on the address that a request really connects to.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <locale.h>

#include "common/string.h"

#include "args/input.h"
#include "settings.h"
#include "store/values.h"

#define MAX_URL_BYTES 2048

/* An older library ignores it, and international names are refused. */
#if !CURL_AT_LEAST_VERSION(7, 88, 0)
#define CURLU_PUNYCODE (1 << 12)
#endif

PG_FUNCTION_INFO_V1(vector_webhooks_clean_url);

typedef struct ParsedUrl
{
	char url[3 * MAX_URL_BYTES + 2]; /* any byte may be percent-encoded */
	char host[MAX_URL_BYTES + 1];
	char scheme[48];
} ParsedUrl;

/* The length of the host that text begins with, and of its port if that is a number. */
static size_t
host_and_port_length(const char *text)
{
	size_t length = *text == '[' ? strspn(text, "[]:.0123456789abcdefABCDEF") : strcspn(text, ":/?#\\&;= \t\r\n");
	size_t with_port = length + strcspn(text + length, "/?#");

	return text[length] == ':' && text_is_digits((Span){text + length + 1, with_port - length - 1}) ? with_port :
																									  length;
}

/*
 * Errors reach the server log, so show only the origin: user, path and query can be secrets.
 * Before an @ in the path or query, what looks like the host may be a user and a password.
 */
static char *
shown(Span url)
{
	char *text = pnstrdup(url.start, url.length);
	char *scheme_end = text + strcspn(text, ":/?#@");
	char *host = strncmp(scheme_end, "://", 3) == 0 ? scheme_end + 3 : text;
	char *at = strrchr(host, '@');
	char *end;

	if (at != NULL && at > host + strcspn(host, "/?#"))
		return psprintf("%s...", input_excerpt((Span){text, host - text}));
	if (at != NULL)
		memmove(host, at + 1, strlen(at + 1) + 1);
	end = host + host_and_port_length(host);
	if (*end == '/')
		end++;
	return psprintf("%s%s", input_excerpt((Span){text, end - text}), *end != '\0' ? "..." : "");
}

static CURLUcode
copy_part(CURLU *handle, CURLUPart part, unsigned int flags, char *buffer, size_t size)
{
	char *value = NULL;
	CURLUcode code = curl_url_get(handle, part, &value, flags | CURLU_NO_DEFAULT_PORT);

	if (code == CURLUE_OK && strlcpy(buffer, value, size) >= size)
		code = CURLUE_MALFORMED_INPUT;
	curl_free(value);
	return code;
}

/* libcurl reads the name in the locale's encoding.  One that it cannot convert stays as it is. */
static void
convert_host(CURLU *handle, ParsedUrl *parsed)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t) 0);
	locale_t previous;

	if (utf8 == (locale_t) 0)
		return;
	previous = uselocale(utf8);
	copy_part(handle, CURLUPART_HOST, CURLU_PUNYCODE, parsed->host, sizeof(parsed->host));
	uselocale(previous);
	freelocale(utf8);
}

/* Raises no error, which would leak the handle. */
static CURLUcode
parse(const char *text, ParsedUrl *parsed)
{
	CURLU *handle = curl_url();
	CURLUcode code = curl_url_set(handle, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME | CURLU_URLENCODE);

	if (code == CURLUE_OK)
		code = copy_part(handle, CURLUPART_SCHEME, 0, parsed->scheme, sizeof(parsed->scheme));
	if (code == CURLUE_OK)
		code = copy_part(handle, CURLUPART_HOST, 0, parsed->host, sizeof(parsed->host));
	if (code == CURLUE_OK && !pg_is_ascii(parsed->host))
		convert_host(handle, parsed);

	/* Setting the host would drop an IPv6 zone, and addresses are in lower case already. */
	if (code == CURLUE_OK && parsed->host[0] != '[')
	{
		for (char *c = parsed->host; *c != '\0'; c++)
			*c = (char) pg_ascii_tolower(*c);
		code = curl_url_set(handle, CURLUPART_HOST, parsed->host, 0);
	}
	if (code == CURLUE_OK)
		code = curl_url_set(handle, CURLUPART_FRAGMENT, NULL, 0);
	if (code == CURLUE_OK)
		code = copy_part(handle, CURLUPART_URL, 0, parsed->url, sizeof(parsed->url));
	curl_url_cleanup(handle);
	return code;
}

/* A name is judged when a request connects, by its address.  Until then, an own one may be internal. */
static Refusal
judge_host(const char *host, bool is_own, bool is_plain_http)
{
	const Reach *reach = &settings.reach;
	const char *last_dot = strrchr(host, '.');
	Address address;

	if (strcmp(last_dot != NULL ? last_dot + 1 : host, "localhost") == 0)
	{
		Refusal refusal;

		address_parse(span_of("127.0.0.1"), &address);
		refusal = address_judge(reach, &address, is_own, is_plain_http);
		address_parse(span_of("::1"), &address);
		return refusal == REFUSED_ADDRESS ? address_judge(reach, &address, is_own, is_plain_http) : refusal;
	}
	if (address_parse(span_of(host), &address))
		return address_judge(reach, &address, is_own, is_plain_http);
	return is_plain_http && !reach->allow_http && !(is_own && reach->internal->count > 0) ? REFUSED_HTTP : NOT_REFUSED;
}

static void
check_reach(Span given, const char *host, bool is_own, bool is_plain_http)
{
	Refusal refusal = judge_host(host, is_own, is_plain_http);

	if (refusal == REFUSED_ADDRESS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
				errmsg("URL \"%s\" points to a private address that is not in vector.allowed_networks", shown(given)),
				is_own ? errhint("Use a public address, or add this one to vector.internal_networks.") :
						 errhint("Use a public address, or add this one to vector.allowed_networks%s.",
								 is_plain_http && !settings.reach.allow_http ? " and set vector.allow_http = on" : ""));
	if (refusal == REFUSED_HTTP)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
				errmsg("URL \"%s\" does not use https", shown(given)),
				errhint("Use an https URL, or set vector.allow_http = on."));
}

/* Pasting into a field that is not empty gives https://https://host, https://hosthttps://host or the whole URL twice.
 */
static bool
begins_twice(const char *url)
{
	size_t half = strlen(url) / 2;
	const char *authority = url + strcspn(url, ":");
	const char *rest;

	authority += strspn(authority, ":/");
	rest = authority + strcspn(authority, "/?#");
	if (half > strlen("http://") && strlen(url) == 2 * half && memcmp(url, url + half, half) == 0)
		return true;
	if (rest > authority && rest[-1] == ':' && strncmp(rest, "//", 2) == 0)
		return true;
	if (pg_strncasecmp(authority, "http", strlen("http")) != 0)
		return false;
	authority += strlen("http");
	authority += pg_ascii_tolower(*authority) == 's';
	return authority + (*authority == ':') == rest;
}

/* A user may be called ann or ann.lee, but hardly by an address. */
static bool
is_plainly_a_host(Span name)
{
	Address address;

	return name.start[0] == '[' || address_parse(name, &address) ||
		   (name.length == strlen("localhost") && pg_strncasecmp(name.start, "localhost", name.length) == 0);
}

/*
 * A slash, question mark or hash in a password ends the host early: in
 * http://ann:2024/hunter@host/in the host is ann.  The sign is an @ further on,
 * after something that could be a user's name.
 */
static bool
may_hide_credentials(const char *url)
{
	const char *scheme_end = strstr(url, "://");
	const char *authority = scheme_end != NULL ? scheme_end + 3 : url;
	const char *rest = authority + strcspn(authority, "/?#");
	const char *at = strchr(rest, '@');
	const char *parameter = strchr(rest + strcspn(rest, "?"), '=');
	const char *host = rest;
	Span name;

	if (at == NULL || (parameter != NULL && parameter < at && at[-1] != '='))
		return false;
	while (host > authority && host[-1] != '@')
		host--;
	name = (Span){host, strcspn(host, ":/?#")};
	if (is_plainly_a_host(name))
		return false;
	return memchr(name.start, '.', name.length) == NULL ||
		   (memchr(authority, ':', rest - authority) != NULL && at[-1] != '/');
}

Datum
vector_webhooks_clean_url(PG_FUNCTION_ARGS)
{
	Span given = input_trim(value_text(PG_GETARG_DATUM(0)));
	Span utf8 = input_utf8(given);
	ParsedUrl *parsed = palloc(sizeof(ParsedUrl));
	char *url;
	CURLUcode code;
	bool plain;

	if (utf8.length > MAX_URL_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument("url"),
				errmsg("URL is too long: %zu bytes, and the limit is %d", utf8.length, MAX_URL_BYTES),
				errhint("Move long parameters into headers or the payload."));

	url = pnstrdup(utf8.start, utf8.length);
	if (begins_twice(url))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the URL has its beginning twice"),
				errhint("Write it with one https://, like https://example.com/webhooks."));
	if (may_hide_credentials(url))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
			errmsg("URL \"%s\" is ambiguous: it may have a user name or password that holds /, ? or #", shown(given)),
			errhint("In a user name or password, percent-encode / as %%2F, ? as %%3F and # as %%23. "
					"In a path, write @ as %%40."));

	/* A space would be encoded like any other byte, but is more likely a slip in pasting. */
	code = strchr(url, ' ') != NULL ? CURLUE_MALFORMED_INPUT : parse(url, parsed);
	if (code != CURLUE_OK)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
				errmsg("invalid URL \"%s\"", shown(given)), errdetail("%s.", curl_url_strerror(code)),
				errhint("Write it in full and without spaces, like https://example.com/webhooks."));
	if (!pg_is_ascii(parsed->url))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
				errmsg("URL \"%s\" has a host or user name that cannot be converted to ASCII", shown(given)),
				errhint("Write the host in its xn-- form, and percent-encode the rest."));

	plain = strcmp(parsed->scheme, "http") == 0;
	if (!plain && strcmp(parsed->scheme, "https") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("url"),
				errmsg("URL \"%s\" does not use https", shown(given)),
				errhint("Write it like https://example.com/webhooks."));
	/* The function of 0.2.0 has one argument. */
	check_reach(given, parsed->host, PG_NARGS() > 1 && PG_GETARG_BOOL(1), plain);
	return value_of_text(span_of(parsed->url));
}

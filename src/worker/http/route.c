/*
 * route.c
 *		Which way a request may go: by the proxy, or directly and under the address guard.
 *
 * vector.no_proxy is applied here and not by libcurl, so that the guard knows
 * for certain whether an address is the proxy's.
 */
#include "postgres.h"

#include "settings.h"
#include "worker/http/route.h"

void
route_configure(Transfer *transfer)
{
	CURL *easy = transfer->easy;

	curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "https");
	transfer->takes_http = false;
	curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

	/* Being set, these keep the environment's proxy variables out. */
	curl_easy_setopt(easy, CURLOPT_PROXY, "");
	curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
	transfer->via_proxy = false;
}

static bool
is_exempt(CURLU *url)
{
	char *host = NULL;
	bool exempt = curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
				  host_list_contains(settings.no_proxy, span_of(host));

	curl_free(host);
	return exempt;
}

bool
route_choose(Transfer *transfer)
{
	const HttpRequest *request = &transfer->exchange->request;
	bool via_proxy = settings.proxy[0] != '\0' && !is_exempt(transfer->url);

	/* Only without the proxy can route_allows() see whether an own request stays within the internal networks. */
	bool takes_http = request->from_settings || settings.reach.allow_http ||
					  (request->is_own && !via_proxy && settings.reach.internal->count > 0);

	if (takes_http != transfer->takes_http &&
		curl_easy_setopt(transfer->easy, CURLOPT_PROTOCOLS_STR, takes_http ? "http,https" : "https") != CURLE_OK)
		return false;
	transfer->takes_http = takes_http;
	if (via_proxy == transfer->via_proxy)
		return true;
	transfer->via_proxy = via_proxy;
	return curl_easy_setopt(transfer->easy, CURLOPT_PROXY, via_proxy ? settings.proxy : "") == CURLE_OK;
}

/* A proxy is the superuser's choice, and hides where the request goes from there. */
bool
route_allows(Transfer *transfer, const char *ip)
{
	const HttpRequest *request = &transfer->exchange->request;
	Refusal refusal = REFUSED_ADDRESS;
	Address address;

	if (transfer->via_proxy || request->from_settings)
		return true;
	if (address_parse(span_of(ip), &address))
		refusal = address_judge(&settings.reach, &address, request->is_own, route_is_plain_http(request));
	if (refusal == NOT_REFUSED)
		return true;
	transfer->progress.refusal = refusal;
	strlcpy(transfer->progress.blocked_address, ip, sizeof(transfer->progress.blocked_address));
	return false;
}

Span
route_origin(const char *url)
{
	const char *authority = url + strcspn(url, "/");

	authority += strspn(authority, "/");
	return (Span){url, authority + strcspn(authority, "/") - url};
}

bool
route_is_plain_http(const HttpRequest *request)
{
	return strncmp(request->url, "http:", strlen("http:")) == 0;
}

bool
route_proxy_uses_tls(void)
{
	return pg_strncasecmp(settings.proxy, "https:", strlen("https:")) == 0;
}

/*
 * transfer.c
 *		One request on one of libcurl's easy handles.
 */
#include "postgres.h"

#include <netdb.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "limits/outcome.h"
#include "queue/compose.h"
#include "settings.h"
#include "worker/http/answer.h"
#include "worker/http/failure.h"
#include "worker/http/poller.h"
#include "worker/http/resume.h"
#include "worker/http/route.h"
#include "worker/http/tls.h"
#include "worker/http/transfer.h"
#include "worker/http/trust.h"

#define MAX_NAME_AGE_S 60L

/* libcurl walks its whole cache of names after every request, so that is emptied when it has grown to this. */
#define MAX_CACHED_NAMES 256

static int generation = 1;
static int cached_names;

uint16
transfer_origin(const char *url)
{
	return (uint16) hash_bytes((const unsigned char *) url, (int) route_origin(url).length);
}

Transfer *
transfer_create(struct Pool *pool, uint32 pool_number)
{
	Transfer *transfer = MemoryContextAlloc(TopMemoryContext, sizeof(Transfer));

	*transfer = (Transfer){.pool = pool, .pool_number = pool_number, .easy = curl_easy_init()};
	return transfer->easy != NULL ? transfer : NULL;
}

static void
forget_url(Transfer *transfer)
{
	curl_url_cleanup(transfer->url);
	if (transfer->url_text != NULL)
		pfree(transfer->url_text);
	transfer->url_text = NULL;
}

void
transfer_destroy(Transfer *transfer)
{
	curl_easy_cleanup(transfer->easy);
	forget_url(transfer);
	pfree(transfer);
}

static int
count_lookup(void *resolver, void *reserved, void *unused)
{
	cached_names++;
	return 0;
}

static curl_socket_t
open_socket(void *argument, curlsocktype purpose, struct curl_sockaddr *to)
{
	Transfer *transfer = argument;
	Progress *progress = &transfer->progress;
	char ip[NI_MAXHOST];
	curl_socket_t opened;

	progress->connected = true;
	progress->reused = progress->reached = false;
	progress->proxy_tls_due = transfer->via_proxy && route_proxy_uses_tls();
	if (getnameinfo(&to->addr, to->addrlen, ip, sizeof(ip), NULL, 0, NI_NUMERICHOST) != 0)
		return CURL_SOCKET_BAD;
	ip[strcspn(ip, "%")] = '\0';
	if (!route_allows(transfer, ip))
		return CURL_SOCKET_BAD;

	opened = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
	if (opened == CURL_SOCKET_BAD)
		progress->os_error = errno;
	else
		poller_opened(opened, transfer_origin(transfer->exchange->request.url), transfer->exchange->line);
	return opened;
}

static int
close_socket(void *unused, curl_socket_t socket)
{
	poller_closing(socket);
	return close(socket);
}

static int
before_request(void *argument, char *ip, char *local_ip, int port, int local_port)
{
	Transfer *transfer = argument;
	Progress *progress = &transfer->progress;

	progress->reused = !progress->connected;
	progress->connected = progress->offered_session = false;
	progress->reached = true;
	progress->blocked_address[0] = '\0';
	tls_renew_allowance(transfer);

	/* A kept connection can outlast the setting that allowed it, or have been opened for a superuser's URL. */
	return route_allows(transfer, ip) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static long
name_age(void)
{
	return Min(MAX_NAME_AGE_S, settings.max_connection_age_s);
}

static void
configure(Transfer *transfer)
{
	CURL *easy = transfer->easy;

	curl_easy_reset(easy);
	curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, 16384L); /* one TLS record */
	curl_easy_setopt(easy, CURLOPT_USERAGENT, DEFAULT_USER_AGENT);
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
					 (long) (settings.http2 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
	curl_easy_setopt(easy, CURLOPT_MAXLIFETIME_CONN, (long) settings.max_connection_age_s);
	curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, name_age());
	curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, count_lookup);
	curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
	curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request);
	curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);

	/* Otherwise a request that times out while resolving blocks until its thread returns. */
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);

	route_configure(transfer);
	trust_configure(easy);
	tls_configure(transfer);
	answer_configure(transfer);
	transfer->clears_names = false;
	transfer->generation = generation;
}

void
transfers_reconfigure(void)
{
	generation++;
}

/* A request that accepts no cached name drops them all when it ends. */
static void
bound_cached_names(Transfer *transfer)
{
	if (transfer->clears_names == (cached_names >= MAX_CACHED_NAMES))
		return;
	transfer->clears_names = !transfer->clears_names;
	curl_easy_setopt(transfer->easy, CURLOPT_DNS_CACHE_TIMEOUT, transfer->clears_names ? 0L : name_age());
}

/* Given the text alone, libcurl would parse it and print it again for each request.  It does so if we could not. */
static bool
set_url(Transfer *transfer, const char *text)
{
	if (transfer->url_text == NULL || strcmp(transfer->url_text, text) != 0)
	{
		forget_url(transfer);
		transfer->url = curl_url();
		if (curl_url_set(transfer->url, CURLUPART_URL, text, 0) == CURLUE_OK)
			transfer->url_text = MemoryContextStrdup(TopMemoryContext, text);
	}

	/* libcurl 7.88 would lose the zone of an IPv6 address. */
	curl_easy_setopt(transfer->easy, CURLOPT_CURLU,
					 transfer->url_text != NULL && strchr(text, '[') == NULL ? transfer->url : NULL);
	return curl_easy_setopt(transfer->easy, CURLOPT_URL, text) == CURLE_OK;
}

static void
set_headers(Transfer *transfer, struct curl_slist *headers)
{
	struct curl_slist *omitted = transfer->omitted_headers;

	/* libcurl would ask before sending a large body, and wait a second for servers that do not reply. */
	omitted[0] = (struct curl_slist){(char *) "Expect:", &omitted[1]};

	/* We decode a compressed answer, but most are too short to be worth asking for one. */
	omitted[1] = (struct curl_slist){(char *) "Accept-Encoding:", headers};
	curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, omitted);
}

bool
transfer_prepare(Transfer *transfer, HttpExchange *exchange)
{
	const HttpRequest *request = &exchange->request;
	CURL *easy = transfer->easy;

	if (transfer->generation != generation)
		configure(transfer);
	transfer->exchange = exchange;
	transfer->progress = (Progress){0};
	bound_cached_names(transfer);
	if (exchange->closes)
	{
		curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
		transfer->generation = 0;
	}

	set_headers(transfer, request->headers);
	curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout_ms);
	curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long) request->body.length);
	curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body.start);
	if (request->body.start == NULL)
		curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
	return set_url(transfer, request->url) && route_choose(transfer) && tls_identify(transfer) &&
		   curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method) == CURLE_OK;
}

/* libcurl repeats some of these itself, but not all, and in 7.88 its count of repeats outlives the request. */
static bool
met_stale_connection(Transfer *transfer, CURLcode code)
{
	return failure_is_lost_connection(code) && transfer->progress.reused && answer_status(transfer) == NO_ANSWER;
}

/* Some servers hand out sessions, and break off the handshake when one comes back. */
static bool
met_stale_session(const Transfer *transfer, CURLcode code)
{
	return resume_withdraw(transfer) && (code == CURLE_SSL_CONNECT_ERROR || failure_is_lost_connection(code));
}

bool
transfer_prepare_repeat(Transfer *transfer, CURLcode code)
{
	curl_off_t spent_us = 0;

	if (!(met_stale_session(transfer, code) || met_stale_connection(transfer, code)) || transfer->progress.repeated)
		return false;

	curl_easy_getinfo(transfer->easy, CURLINFO_TOTAL_TIME_T, &spent_us);
	curl_easy_setopt(transfer->easy, CURLOPT_TIMEOUT_MS,
					 Max(1L, transfer->exchange->request.timeout_ms - (long) (spent_us / 1000)));
	curl_easy_setopt(transfer->easy, CURLOPT_FRESH_CONNECT, 1L);
	transfer->generation = 0;
	transfer->progress = (Progress){.repeated = true};
	return true;
}

void
transfer_end(Transfer *transfer, CURLcode code)
{
	HttpExchange *exchange = transfer->exchange;

	if (transfer->clears_names)
		cached_names = 0;
	answer_read(transfer, code);
	if (code != CURLE_OPERATION_TIMEDOUT)
		return;

	/* What silenced one kept connection has likely silenced the others.  Over HTTP/2, libcurl even keeps this one. */
	if (transfer->progress.reused || settings.http2)
		poller_break_idle(transfer_origin(exchange->request.url));
	exchange->inconclusive = transfer->progress.reused && transfer->progress.received == 0;
}

/*
 * failure.c
 *		Saying why a request got no answer, and whose fault that was.
 */
#include "postgres.h"

#include "limits/outcome.h"
#include "worker/http/failure.h"
#include "worker/http/route.h"

#define CAUSE_PROXY "proxy failed"

void
failure_clear(HttpExchange *exchange)
{
	free(exchange->response);
	exchange->response = NULL;
	exchange->response_length = 0;
	exchange->status = NO_ANSWER;
	exchange->is_gone = false;
	exchange->retry_after = 0;
	exchange->inconclusive = false;
	exchange->cause[0] = exchange->error[0] = '\0';
}

void
failure_set(HttpExchange *exchange, const char *cause, const char *detail)
{
	failure_clear(exchange);
	strlcpy(exchange->cause, cause, sizeof(exchange->cause));
	snprintf(exchange->error, sizeof(exchange->error), "%s: %s", cause, detail);
	for (char *c = exchange->error; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c) || *c < ' ')
			*c = '?';
	}
}

void
failure_blame_proxy(HttpExchange *exchange, int status)
{
	char detail[CURL_ERROR_SIZE];

	snprintf(detail, sizeof(detail), "it answered HTTP %d; %s", status,
			 status == PROXY_WANTS_LOGIN ? "check the user and password in vector.proxy" :
										   "it refuses this destination, or cannot reach it");
	failure_set(exchange, CAUSE_PROXY, detail);
}

bool
failure_is_lost_connection(CURLcode code)
{
	return code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_HTTP2 ||
		   code == CURLE_HTTP2_STREAM || code == CURLE_PARTIAL_FILE || code == CURLE_SEND_FAIL_REWIND;
}

static const char *
cause_of(CURLcode code)
{
	switch (code)
	{
		case CURLE_OPERATION_TIMEDOUT:
			return "timeout";
		case CURLE_COULDNT_RESOLVE_HOST:
			return "DNS lookup failed";
		case CURLE_COULDNT_CONNECT:
			return "could not connect";
		case CURLE_PEER_FAILED_VERIFICATION:
			return CAUSE_CERTIFICATE_REJECTED;
		case CURLE_SSL_CONNECT_ERROR:
		case CURLE_SSL_CACERT_BADFILE:
		case CURLE_SSL_CERTPROBLEM:
		case CURLE_SSL_CLIENTCERT:
			return "TLS handshake failed";
		case CURLE_UNSUPPORTED_PROTOCOL:
		case CURLE_WEIRD_SERVER_REPLY:
		case CURLE_WRITE_ERROR:
			return "invalid answer";
		default:
			return failure_is_lost_connection(code) ? "connection lost" : "request failed";
	}
}

static const char *
detail_of(const Transfer *transfer, CURLcode code)
{
	long os_error = transfer->progress.os_error;

	if (os_error == 0)
		curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &os_error);
	if (code == CURLE_COULDNT_CONNECT && os_error != 0)
		return strerror((int) os_error);
	if (code == CURLE_WRITE_ERROR)
		return "too many headers came before a final status";

	/* libcurl's own text can name the proxy, which only superusers may see. */
	return transfer->error[0] == '\0' || transfer->via_proxy ? curl_easy_strerror(code) : transfer->error;
}

void
failure_explain(const Transfer *transfer, CURLcode code)
{
	HttpExchange *exchange = transfer->exchange;
	const Progress *progress = &transfer->progress;
	char detail[CURL_ERROR_SIZE];
	long tunnel_status = 0;
	bool refused =
		progress->blocked_address[0] != '\0' && (code == CURLE_COULDNT_CONNECT || code == CURLE_ABORTED_BY_CALLBACK);

	curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
	if (refused && progress->refusal == REFUSED_ADDRESS)
	{
		snprintf(detail, sizeof(detail), "%s is a private address that is not in vector.allowed_networks",
				 progress->blocked_address);
		failure_set(exchange, "address blocked", detail);
	}
	else if (refused ||
			 (code == CURLE_UNSUPPORTED_PROTOCOL && !transfer->takes_http && route_is_plain_http(&exchange->request)))
		failure_set(exchange, "http not allowed", "the URL does not use https, and vector.allow_http is off");
	else if (tunnel_status >= 300)
		failure_blame_proxy(exchange, (int) tunnel_status);
	else if (transfer->via_proxy && !progress->reached && code != CURLE_COULDNT_RESOLVE_HOST)
		failure_set(exchange, CAUSE_PROXY, detail_of(transfer, code));
	else
		failure_set(exchange, cause_of(code), detail_of(transfer, code));
}

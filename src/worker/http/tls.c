/*
 * tls.c
 *		An endpoint's own certificates, and a bound on what its server may send.
 *
 * OpenSSL, and libcurl's HTTP/2, read on for as long as a server sends things
 * that carry no data: session tickets, hello requests, empty frames.  No timeout
 * or callback of libcurl's runs meanwhile.  So each connection has an allowance
 * for its handshake and then for each request, which every record uses up.  It is
 * kept as the argument of OpenSSL's callback, and so goes with the connection.
 */
#include "postgres.h"

#include <openssl/ssl.h>

#include "worker/http/answer.h"
#include "worker/http/resume.h"
#include "worker/http/tls.h"

/* In bytes.  Small things are charged for the work that they cause. */
#define HANDSHAKE_ALLOWANCE ((size_t) 192 * 1024)
#define RECORD_CHARGE 32
#define HANDSHAKE_MESSAGE_CHARGE 4096

/* Leaves room for an answer that comes in small records. */
#define FRAMING_FACTOR 4

static void *
as_argument(size_t allowance)
{
	return (void *) allowance; /* NOLINT(performance-no-int-to-ptr) */
}

static void
charge(int written, int version, int type, const void *bytes, size_t length, SSL *ssl, void *argument)
{
	const uint8 *header = bytes;
	size_t allowance = (size_t) argument;
	size_t cost = 0;

	if (written)
		return;
	if (type == SSL3_RT_HEADER && length == SSL3_RT_HEADER_LENGTH)
		cost = RECORD_CHARGE + (header[3] << 8 | header[4]);
	else if (type == SSL3_RT_HANDSHAKE)
		cost = HANDSHAKE_MESSAGE_CHARGE;

	SSL_set_msg_callback_arg(ssl, as_argument(allowance - Min(cost, allowance)));
	if (cost > allowance)
		SSL_set_shutdown(ssl, SSL_get_shutdown(ssl) | SSL_RECEIVED_SHUTDOWN);
}

static CURLcode
before_handshake(CURL *easy, void *context, void *argument)
{
	Progress *progress = &((Transfer *) argument)->progress;

	resume_attach(argument, context, progress->proxy_tls_due);

	/* The proxy's connection carries the other, and ends when that does. */
	if (progress->proxy_tls_due)
	{
		progress->proxy_tls_due = false;
		return CURLE_OK;
	}
	progress->reached = true;
	SSL_CTX_set_msg_callback(context, charge);
	SSL_CTX_set_msg_callback_arg(context, as_argument(HANDSHAKE_ALLOWANCE));
	return CURLE_OK;
}

void
tls_configure(Transfer *transfer)
{
	curl_easy_setopt(transfer->easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	curl_easy_setopt(transfer->easy, CURLOPT_SSL_CTX_FUNCTION, before_handshake);
	curl_easy_setopt(transfer->easy, CURLOPT_SSL_CTX_DATA, transfer);
}

void
tls_renew_allowance(const Transfer *transfer)
{
	const HttpRequest *request = &transfer->exchange->request;
	struct curl_tlssessioninfo *session = NULL;

	/* HTTP/2 acknowledges a body as it arrives. */
	size_t allowance = FRAMING_FACTOR * answer_size_limit(request) + request->body.length / 16;

	if (curl_easy_getinfo(transfer->easy, CURLINFO_TLS_SSL_PTR, &session) == CURLE_OK &&
		session->backend == CURLSSLBACKEND_OPENSSL && session->internals != NULL)
		SSL_set_msg_callback_arg(session->internals, as_argument(allowance));
}

static bool
set_pem(CURL *easy, CURLoption option, Span pem)
{
	struct curl_blob blob = {(void *) pem.start, pem.length, CURL_BLOB_NOCOPY};

	return pem.length == 0 || curl_easy_setopt(easy, option, &blob) == CURLE_OK;
}

/* libcurl reuses a connection only for a request with the same certificate and authority, byte for byte. */
bool
tls_identify(Transfer *transfer)
{
	const HttpTls *tls = &transfer->exchange->request.tls;
	CURL *easy = transfer->easy;

	if (tls->certificate.length == 0 && tls->authority.length == 0)
		return true;

	transfer->generation = 0;
	if (tls->authority.length > 0)
		curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
	return set_pem(easy, CURLOPT_SSLCERT_BLOB, tls->certificate) && set_pem(easy, CURLOPT_SSLKEY_BLOB, tls->key) &&
		   set_pem(easy, CURLOPT_CAINFO_BLOB, tls->authority);
}

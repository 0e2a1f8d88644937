/*
 * resume.c
 *		Resuming TLS sessions, which spares a new connection the chain of certificates.
 *
 * libcurl's own cache is switched off.  Even when shared it holds 8 sessions in
 * 7.88, and those of 25 servers in 8.22, and no option makes it larger.
 *
 * A resumed session is taken on the word of the handshake that first made it.
 * So it is filed under all that went into that: the server's name and port, the
 * client's certificate, and the authorities.  libcurl still compares the name
 * with the certificate, which the session holds.
 */
#include "postgres.h"

#include "base/clock.h"
#include "settings.h"
#include "worker/http/resume.h"
#include "worker/http/route.h"
#include "worker/http/session_cache.h"

/* Each resumption brings a fresh ticket, so without this a chain would never be verified again. */
#define MAX_VERIFIED_AGE_S (12 * 3600)

/* libcurl makes a context for each connection.  This goes with it, since the connection outlasts the request. */
typedef struct Resumption
{
	SessionKey key;
	SSL_SESSION *offer; /* or NULL */
	Instant offer_until;
} Resumption;

static int slot;
static bool system_allows_tickets;

static void
free_resumption(void *context, void *pointer, CRYPTO_EX_DATA *data, int index, long number, void *argument)
{
	Resumption *resumption = pointer;

	if (resumption != NULL)
		SSL_SESSION_free(resumption->offer);
	free(resumption);
}

bool
resume_init(void)
{
	SSL_CTX *plain = SSL_CTX_new(TLS_client_method());

	if (plain == NULL)
		return false;
	system_allows_tickets = (SSL_CTX_get_options(plain) & SSL_OP_NO_TICKET) == 0;
	SSL_CTX_free(plain);
	slot = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_resumption);
	return slot >= 0;
}

static bool
make_key(const Transfer *transfer, bool to_proxy, SessionKey *key)
{
	const HttpRequest *request = &transfer->exchange->request;
	HttpTls tls = to_proxy ? (HttpTls){0} : request->tls;
	Span parts[] = {{(const char *) &transfer->pool_number, sizeof(transfer->pool_number)},
					span_of(transfer->via_proxy ? settings.proxy : ""),
					to_proxy ? span_of("") : route_origin(request->url),
					tls.certificate,
					tls.key,
					tls.authority};
	EVP_MD_CTX *digest = EVP_MD_CTX_new();
	bool ok = digest != NULL && EVP_DigestInit_ex(digest, EVP_sha256(), NULL);

	for (size_t i = 0; ok && i < lengthof(parts); i++)
		ok = EVP_DigestUpdate(digest, &parts[i].length, sizeof(parts[i].length)) &&
			 EVP_DigestUpdate(digest, parts[i].start, parts[i].length);
	ok = ok && EVP_DigestFinal_ex(digest, key->bytes, NULL);
	EVP_MD_CTX_free(digest);
	return ok;
}

static Resumption *
resumption_of(const SSL *ssl)
{
	return SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), slot);
}

/* libcurl shows us the connection no earlier than this, which is just before its first message. */
static void
offer_session(const SSL *ssl, int where, int value)
{
	if (where == SSL_CB_HANDSHAKE_START && SSL_get_session(ssl) == NULL)
		SSL_set_session(unconstify(SSL *, ssl), resumption_of(ssl)->offer);
}

/* No later than the first of the certificates expires. */
static Instant
verified_until(const SSL *ssl)
{
	const STACK_OF(X509) *chain = SSL_get0_verified_chain(ssl);
	int64 remaining = chain != NULL ? MAX_VERIFIED_AGE_S : 0;

	for (int i = 0; i < sk_X509_num(chain); i++)
	{
		int days = 0;
		int seconds = 0;

		ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(sk_X509_value(chain, i)));
		remaining = Min(remaining, (int64) days * 24 * 3600 + seconds - 1);
	}
	return clock_after_ms(clock_now(), remaining * 1000);
}

/* A newer libcurl lets the handshake finish before it looks at the result. */
static int
keep_session(SSL *ssl, SSL_SESSION *session)
{
	const Resumption *resumption = resumption_of(ssl);
	uint8 *bytes = NULL;
	int length;

	if (SSL_get_verify_result(ssl) != X509_V_OK || (length = i2d_SSL_SESSION(session, &bytes)) <= 0)
		return 0;
	session_cache_put(&resumption->key,
					  (StoredSession){{(const char *) bytes, length},
									  SSL_session_reused(ssl) ? resumption->offer_until : verified_until(ssl)});
	OPENSSL_clear_free(bytes, length);
	return 0;
}

static bool
find_offer(Resumption *resumption)
{
	const StoredSession *stored = session_cache_get(&resumption->key, clock_now());
	const uint8 *start;

	if (stored == NULL)
		return false;
	start = (const uint8 *) stored->bytes.start;
	resumption->offer = d2i_SSL_SESSION(NULL, &start, (long) stored->bytes.length);
	resumption->offer_until = stored->until;
	return resumption->offer != NULL;
}

void
resume_attach(Transfer *transfer, SSL_CTX *context, bool to_proxy)
{
	Resumption *resumption = calloc(1, sizeof(Resumption));

	if (resumption == NULL || !make_key(transfer, to_proxy, &resumption->key) ||
		!SSL_CTX_set_ex_data(context, slot, resumption))
	{
		free(resumption);
		return;
	}

	/* libcurl declines the tickets of TLS 1.2, and many servers resume by nothing else. */
	if (system_allows_tickets)
		SSL_CTX_clear_options(context, SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
	SSL_CTX_sess_set_new_cb(context, keep_session);

	if (!find_offer(resumption))
		return;
	SSL_CTX_set_info_callback(context, offer_session);
	transfer->progress.offered_session = true;
}

bool
resume_withdraw(const Transfer *transfer)
{
	SessionKey key;

	if (!transfer->progress.offered_session)
		return false;
	if (make_key(transfer, false, &key))
		session_cache_forget(&key);
	if (transfer->via_proxy && make_key(transfer, true, &key))
		session_cache_forget(&key);
	return true;
}

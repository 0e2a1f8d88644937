/*
 * smtp.c
 *		One exchange with the SMTP server.
 *
 * libcurl tells only whether the exchange as a whole went well.  To know what
 * became of each recipient, this reads the server's replies, which libcurl hands
 * to the header callback.  RFC 5321 fixes their order, and with it what each is about.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <unistd.h>

#include "libpq/pqsignal.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/pmsignal.h"
#include "storage/procsignal.h"
#include "utils/timestamp.h"

#include "base/clock.h"
#include "base/text.h"
#include "settings.h"
#include "shmem/registry.h"
#include "worker/http/trust.h"
#include "worker/launcher/launcher.h"
#include "worker/side/smtp.h"

#define CONNECT_TIMEOUT_S 30L
#define REPLY_TIMEOUT_S 60L

/* After the final dot the server may have the mail, so giving up can send it twice.  RFC 5321 asks for ten minutes. */
#define VERDICT_TIMEOUT_S 600L
#define EXCHANGE_TIMEOUT_S (300L + VERDICT_TIMEOUT_S)

/* How long an exchange may take to finish before it gives way. */
#define GRACE_S 1

#define MAX_HOST_BYTES 256

#define REPLY_READY 220 /* to connecting, and to STARTTLS */
#define REPLY_BYE 221
#define REPLY_OK 250
#define REPLY_GO_AHEAD 354
#define REPLY_OVER_LIMIT 552

/* What the next reply is about. */
typedef enum Stage
{
	STAGE_GREETING, /* or the hello that follows it */
	STAGE_SENDER,	/* or STARTTLS or the login, which come first */
	STAGE_RECIPIENT,
	STAGE_DATA,
	STAGE_VERDICT,
	STAGE_OVER
} Stage;

typedef struct Exchange
{
	Mail *mail;
	struct curl_slist *recipients; /* palloc'd: libcurl only reads it */
	const char *unsent;			   /* the rest of the message */
	size_t unsent_size;
	Instant started_at;
	Instant heard_at;

	Stage stage;
	int recipients_answered;
	Fate fate;					   /* of the message, and so of the recipients that the server took */
	const char *stopped;		   /* why we broke off */
	char refusal[ERROR_TEXT_SIZE]; /* the server's last 4xx or 5xx reply */
	CURLcode result;
	char curl_error[CURL_ERROR_SIZE];
} Exchange;

static size_t
on_read(char *buffer, size_t size, size_t count, void *argument)
{
	Exchange *exchange = argument;
	size_t length = Min(size * count, exchange->unsent_size);

	memcpy(buffer, exchange->unsent, length);
	exchange->unsent += length;
	exchange->unsent_size -= length;
	exchange->heard_at = clock_now();
	return length;
}

/* Codes 550 to 559 refuse for good.  Other codes, such as "530 log in first", can be mended. */
static Fate
fate_of_reply(int code)
{
	return code / 100 == 2 ? FATE_ACCEPTED : code / 10 == 55 ? FATE_REFUSED : FATE_DEFERRED;
}

/* Notes what a reply says, and returns what the next will be about. */
static Stage
note_reply(Exchange *exchange, int code)
{
	Fate fate = fate_of_reply(code);

	if (exchange->stage == STAGE_GREETING)
		return code == REPLY_OK ? STAGE_SENDER : STAGE_GREETING;
	if (exchange->stage == STAGE_RECIPIENT)
	{
		/* RFC 5321, 4.5.3.1.10: here some servers mean "too many recipients" by it, and will take the rest later. */
		exchange->mail->fates[exchange->recipients_answered++] = code == REPLY_OVER_LIMIT ? FATE_DEFERRED : fate;
		return exchange->recipients_answered < exchange->mail->num_recipients ? STAGE_RECIPIENT : STAGE_DATA;
	}
	exchange->fate = fate == FATE_REFUSED || exchange->stage == STAGE_VERDICT ? fate : FATE_DEFERRED;
	if (exchange->stage != STAGE_SENDER)
		return exchange->stage == STAGE_DATA && code == REPLY_GO_AHEAD ? STAGE_VERDICT : STAGE_OVER;
	if (code != REPLY_OK)
		return code == REPLY_READY ? STAGE_GREETING : STAGE_SENDER;
	exchange->refusal[0] = '\0';
	return STAGE_RECIPIENT;
}

/* The last line of a reply has no hyphen after its code. */
static size_t
on_reply_line(char *data, size_t size, size_t count, void *argument)
{
	Exchange *exchange = argument;
	Span rest = {data, size * count};
	Span line = text_take_until(&rest, "\r\n");
	char digits[4];
	int code;

	exchange->heard_at = clock_now();
	if (line.length < 3 || (line.length > 3 && line.start[3] != ' '))
		return size * count;
	text_copy((Span){line.start, 3}, digits, sizeof(digits));
	code = (int) strtol(digits, NULL, 10);
	if (exchange->stage == STAGE_OVER || code < 200 || code == REPLY_BYE)
		return size * count;
	if (code >= 400)
		snprintf(exchange->refusal, sizeof(exchange->refusal), "%.*s", (int) line.length, line.start);
	exchange->stage = note_reply(exchange, code);
	return size * count;
}

/* The resolver's thread inherits this mask, and so never runs a signal handler.  on_progress() lifts it here. */
static int
on_resolver_start(void *state, void *reserved, void *argument)
{
	sigprocmask(SIG_SETMASK, &BlockSig, NULL);
	return 0;
}

/* Runs at least once a second.  A stalled server must not hold up a shutdown or DROP DATABASE. */
static int
on_progress(void *argument, curl_off_t to_download, curl_off_t downloaded, curl_off_t to_upload, curl_off_t uploaded)
{
	Exchange *exchange = argument;
	bool handed_over = exchange->stage == STAGE_VERDICT && exchange->unsent_size == 0;
	Instant now = clock_now();

	sigprocmask(SIG_SETMASK, &UnBlockSig, NULL);

	/* Someone else's DROP DATABASE only asks us to close our files, which is not worth a second copy of the mail. */
	if (handed_over)
		ProcessProcSignalBarrier();

	if (now - exchange->started_at > GRACE_S * USECS_PER_SEC &&
		(ProcSignalBarrierPending || ShutdownRequestPending || registry_must_disconnect() || !PostmasterIsAlive() ||
		 launcher_database_is_claimed(MyDatabaseId)))
		exchange->stopped = "the SMTP server had not answered when the worker was interrupted";
	else if (!handed_over && now - exchange->heard_at > REPLY_TIMEOUT_S * USECS_PER_SEC)
		exchange->stopped = "the SMTP server did not answer within a minute";
	return exchange->stopped != NULL;
}

static bool
url_part_is(CURLU *url, CURLUPart part, const char *expected)
{
	char *value = NULL;
	bool matches = curl_url_get(url, part, &value, 0) == CURLUE_OK && pg_strcasecmp(value, expected) == 0;

	curl_free(value);
	return matches;
}

/* Credentials go to another host only over verified TLS. */
static void
set_security(CURL *curl, CURLU *url)
{
	char *url_user = NULL;
	bool has_user = settings.smtp_user[0] != '\0';
	bool logs_in = has_user || curl_url_get(url, CURLUPART_USER, &url_user, 0) == CURLUE_OK;
	bool local = url_part_is(url, CURLUPART_HOST, "localhost") || url_part_is(url, CURLUPART_HOST, "127.0.0.1") ||
				 url_part_is(url, CURLUPART_HOST, "[::1]");

	curl_free(url_user);
	if (has_user)
	{
		curl_easy_setopt(curl, CURLOPT_USERNAME, settings.smtp_user);
		curl_easy_setopt(curl, CURLOPT_PASSWORD, settings.smtp_password);
	}
	trust_configure(curl);
	curl_easy_setopt(curl, CURLOPT_USE_SSL, (long) (logs_in && !local ? CURLUSESSL_ALL : CURLUSESSL_TRY));

	/* A relay on localhost commonly offers STARTTLS with a certificate that it signed itself. */
	if (local && !logs_in && url_part_is(url, CURLUPART_SCHEME, "smtp"))
	{
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
	}
}

/* libcurl greets with the URL's path, or else with the host's short name, which strict servers refuse. */
static void
set_greeting(CURLU *url, const char *sender)
{
	char host[MAX_HOST_BYTES] = "";
	const char *name = host;

	if (!url_part_is(url, CURLUPART_PATH, "/"))
		return;
	if (gethostname(host, sizeof(host) - 1) != 0 || strchr(host, '.') == NULL)
		name = strrchr(sender, '@') + 1;
	curl_url_set(url, CURLUPART_PATH, strchr(name, '.') != NULL ? name : "[127.0.0.1]", 0);
}

static CURLcode
transmit(CURL *curl, CURLU *url, Exchange *exchange)
{
	set_greeting(url, exchange->mail->sender);
	curl_easy_setopt(curl, CURLOPT_CURLU, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
	curl_easy_setopt(curl, CURLOPT_RESOLVER_START_FUNCTION, on_resolver_start);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_SERVER_RESPONSE_TIMEOUT, VERDICT_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, EXCHANGE_TIMEOUT_S);

	/* Otherwise QUIT is left to curl_easy_cleanup(), out of reach of on_progress(). */
	curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
	set_security(curl, url);

	curl_easy_setopt(curl, CURLOPT_MAIL_FROM, exchange->mail->sender);
	curl_easy_setopt(curl, CURLOPT_MAIL_RCPT, exchange->recipients);
	curl_easy_setopt(curl, CURLOPT_MAIL_RCPT_ALLLOWFAILS, 1L);
	curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
	curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_reply_line);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->curl_error);

	exchange->started_at = exchange->heard_at = clock_now();
	return curl_easy_perform(curl);
}

/* Raises no error, so libcurl's objects cannot leak. */
static void
run_exchange(Exchange *exchange)
{
	CURL *curl = curl_easy_init();
	CURLU *url = curl_url();

	/* compose_mail has checked the scheme. */
	if (curl == NULL || url == NULL)
		exchange->result = CURLE_OUT_OF_MEMORY;
	else if (curl_url_set(url, CURLUPART_URL, settings.smtp_url, 0) != CURLUE_OK)
		exchange->result = CURLE_URL_MALFORMAT;
	else
		exchange->result = transmit(curl, url, exchange);

	sigprocmask(SIG_SETMASK, &UnBlockSig, NULL);
	curl_easy_cleanup(curl);
	curl_url_cleanup(url);
}

/* What went wrong, in ASCII, which is valid in every encoding; NULL if nothing did. */
static char *
describe_error(const Exchange *exchange)
{
	const char *summary = exchange->curl_error[0] != '\0' ? exchange->curl_error : curl_easy_strerror(exchange->result);
	char *error;

	if (exchange->fate == FATE_ACCEPTED && exchange->refusal[0] == '\0')
		return NULL;
	if (exchange->fate == FATE_ACCEPTED)
		summary = "sent, but the server refused a part";
	else if (exchange->stopped != NULL)
		summary = exchange->stopped;

	error = exchange->refusal[0] != '\0' ? psprintf("%s (%s)", summary, exchange->refusal) : pstrdup(summary);
	for (char *c = error; *c != '\0'; c++)
	{
		if (*c < ' ' || *c > '~')
			*c = '?';
	}
	return error;
}

char *
smtp_send(Mail *mail)
{
	Exchange exchange = {.mail = mail, .unsent = mail->message, .unsent_size = strlen(mail->message)};

	mail->fates = palloc(mail->num_recipients * sizeof(Fate));
	exchange.recipients = palloc(mail->num_recipients * sizeof(struct curl_slist));
	for (int i = 0; i < mail->num_recipients; i++)
	{
		mail->fates[i] = FATE_DEFERRED;
		exchange.recipients[i].data = mail->recipients[i];
		exchange.recipients[i].next = i + 1 < mail->num_recipients ? &exchange.recipients[i + 1] : NULL;
	}

	run_exchange(&exchange);

	/* A refusal of STARTTLS or of the login ends in another error, and says nothing of this mail. */
	if (exchange.stage == STAGE_SENDER && exchange.result != CURLE_SEND_ERROR)
		exchange.fate = FATE_DEFERRED;

	/* Those that the server took, or never heard of, share the fate of the message. */
	for (int i = 0; i < mail->num_recipients; i++)
	{
		if (mail->fates[i] == FATE_ACCEPTED || i >= exchange.recipients_answered)
			mail->fates[i] = exchange.fate;
	}
	return describe_error(&exchange);
}

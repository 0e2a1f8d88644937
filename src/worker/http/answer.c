/*
 * answer.c
 *		Taking in an answer, within bounds.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "limits/backoff.h"
#include "limits/outcome.h"
#include "worker/http/answer.h"
#include "worker/http/failure.h"

/* Reading a little past what we keep saves the connection. */
#define DISCARD_LIMIT ((size_t) 64 * 1024)

size_t
answer_size_limit(const HttpRequest *request)
{
	return request->response_limit + DISCARD_LIMIT;
}

/* Any result but count has libcurl end the request. */
static size_t
count_received(Transfer *transfer, size_t count)
{
	transfer->progress.received += count;
	return transfer->progress.received <= answer_size_limit(&transfer->exchange->request) ? count : 0;
}

static bool
header_value(Span line, const char *name, Span *value)
{
	size_t length = strlen(name);

	if (line.length < length || pg_strncasecmp(line.start, name, length) != 0)
		return false;
	*value = text_trim((Span){line.start + length, line.length - length}, false);
	return true;
}

static bool
is_word(Span value, const char *word)
{
	return value.length == strlen(word) && pg_strncasecmp(value.start, word, value.length) == 0;
}

/*
 * One layer of gzip costs no more than its input and output, which are bounded.
 * Between two layers a few bytes can become gigabytes unseen, and brotli and
 * zstd let the sender choose how much memory they take.
 */
static void
note_coding(Progress *progress, Span line)
{
	Span value;

	if (header_value(line, "Transfer-Encoding:", &value))
		progress->unreadable |= !is_word(value, "chunked") && !is_word(value, "identity");
	else if (header_value(line, "Content-Encoding:", &value) && value.length > 0 && !is_word(value, "identity"))
	{
		progress->unreadable |=
			progress->encoded || !(is_word(value, "gzip") || is_word(value, "x-gzip") || is_word(value, "deflate"));
		progress->encoded = true;
	}
}

static size_t
receive_header(char *data, size_t size, size_t count, void *argument)
{
	Transfer *transfer = argument;

	note_coding(&transfer->progress, (Span){data, count});

	/* The other headers still count, so stop only at the empty line. */
	if (transfer->progress.unreadable && (data[0] == '\r' || data[0] == '\n'))
		return 0;
	return count_received(transfer, count);
}

static size_t
receive_body(char *data, size_t size, size_t count, void *argument)
{
	Transfer *transfer = argument;
	HttpExchange *exchange = transfer->exchange;
	size_t keep = Min(count, exchange->request.response_limit - exchange->response_length);

	if (keep > 0)
	{
		char *grown = realloc(exchange->response, exchange->response_length + keep);

		if (grown == NULL)
			return 0;
		memcpy(grown + exchange->response_length, data, keep);
		exchange->response = grown;
		exchange->response_length += keep;
	}
	return count_received(transfer, count);
}

void
answer_configure(Transfer *transfer)
{
	curl_easy_setopt(transfer->easy, CURLOPT_ACCEPT_ENCODING, "gzip");
	curl_easy_setopt(transfer->easy, CURLOPT_HEADERFUNCTION, receive_header);
	curl_easy_setopt(transfer->easy, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEFUNCTION, receive_body);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEDATA, transfer);
}

int
answer_status(const Transfer *transfer)
{
	long status = 0;

	curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	return transfer->progress.reached && status >= 200 && status <= 999 ? (int) status : NO_ANSWER;
}

/* NULL if the answer has none. */
static char *
find_header(const Transfer *transfer, const char *name)
{
	struct curl_header *header;

	return curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}

static int64
asked_wait(const Transfer *transfer)
{
	const HttpRequest *request = &transfer->exchange->request;
	const char *retry_after = find_header(transfer, "Retry-After");
	const char *reset_after =
		request->service == SERVICE_DISCORD ? find_header(transfer, "X-RateLimit-Reset-After") : NULL;

	if (reset_after != NULL)
		return chat_discord_wait(span_of(request->url), retry_after, reset_after);
	return retry_after != NULL ? backoff_parse_retry_after(retry_after, timestamptz_to_time_t(GetCurrentTimestamp())) :
								 0;
}

/* Once the status line is in, the receiver has given its verdict, whatever becomes of the rest. */
void
answer_read(const Transfer *transfer, CURLcode code)
{
	HttpExchange *exchange = transfer->exchange;
	Span body = exchange->response != NULL ? (Span){exchange->response, exchange->response_length} : span_of("");

	exchange->status = chat_true_status(exchange->request.service, answer_status(transfer), body);
	exchange->is_gone =
		outcome_is_gone(exchange->status) || chat_is_gone(exchange->request.service, exchange->status, body);
	if (exchange->status == NO_ANSWER)
		failure_explain(transfer, code == CURLE_OK ? CURLE_WEIRD_SERVER_REPLY : code);
	else if (exchange->status == PROXY_WANTS_LOGIN && transfer->via_proxy &&
			 strncmp(exchange->request.url, "http:", strlen("http:")) == 0)
		failure_blame_proxy(exchange, exchange->status);
	else if (!outcome_is_success(exchange->status))
	{
		snprintf(exchange->cause, sizeof(exchange->cause), "HTTP %d", exchange->status);
		strlcpy(exchange->error, exchange->cause, sizeof(exchange->error));
	}

	if (outcome_heeds_retry_after(exchange->status))
		exchange->retry_after = asked_wait(transfer);
}

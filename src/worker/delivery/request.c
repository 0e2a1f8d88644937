/*
 * request.c
 *		A delivery's request, as libcurl takes it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/format.h"
#include "queue/compose.h"
#include "queue/retry.h"
#include "settings.h"
#include "worker/delivery/request.h"
#include "worker/tracing/span.h"

/* Returns one lasting chunk, which holds all that the request then points to. */
static void *
keep(const Draft *draft, Span url, Span method, HttpRequest *request)
{
	struct curl_slist *headers =
		MemoryContextAlloc(TopMemoryContext, draft->header_count * sizeof(struct curl_slist) + draft->text.len +
												 url.length + method.length + 2);
	char *text = memcpy(headers + draft->header_count, draft->text.data, draft->text.len);
	char *next = text + draft->body_end + 1;

	if (draft->has_body)
		request->body = (Span){text + draft->body_start, draft->body_end - draft->body_start};
	for (int i = 0; i < draft->header_count; i++, next += strlen(next) + 1)
		headers[i] = (struct curl_slist){next, i + 1 < draft->header_count ? &headers[i + 1] : NULL};
	request->headers = headers;

	text_copy(url, next, url.length + 1);
	request->url = next;
	next += url.length + 1;
	text_copy(method, next, method.length + 1);
	request->method = method.length > 0 ? next : NULL;
	return headers;
}

static Span
with_confirmation(ChatService service, Span url)
{
	const char *suffix = chat_confirmation(service, url);

	return suffix[0] == '\0' ? url : span_of(psprintf("%.*s%s", (int) url.length, url.start, suffix));
}

static long
timeout_ms(const Row *endpoint)
{
	const Interval *own = DatumGetIntervalP(row_datum(endpoint, ENDPOINT_TIMEOUT));

	return own == NULL ? settings.request_timeout_ms : Max(1, value_microseconds(own) / 1000);
}

static bool
is_chat(const Row *endpoint)
{
	const Format *format = format_find(row_text(endpoint, ENDPOINT_FORMAT));

	return format != NULL && format->chat != NULL;
}

void
request_build(Attempt *attempt, const Row *endpoint, const Row *message, int earlier_failures, TimestampTz now)
{
	HttpRequest *request = &attempt->exchange.request;
	bool one_off = !row_is_null(message, MESSAGE_URL);
	Span url = draft_open(one_off ? row_text(message, MESSAGE_URL) : row_text(endpoint, ENDPOINT_URL));
	Draft draft;

	compose_request(&draft, endpoint, message, now);
	attempt->credentials = credentials_load(endpoint, request);
	attempt->span = span_begin(&draft, endpoint, message, url, attempt->number);
	request->service = chat_service(row_text(endpoint, ENDPOINT_FORMAT), url);
	attempt->request_memory =
		keep(&draft, with_confirmation(request->service, url), row_text(message, MESSAGE_METHOD), request);

	attempt->delayed_until = row_time(message, MESSAGE_DELAYED_UNTIL);
	attempt->path_is_secret = is_chat(endpoint);
	request->is_own = one_off || row_is_null(endpoint, ENDPOINT_TENANT);
	request->timeout_ms = timeout_ms(endpoint);

	/* A workflow needs its whole answer.  The byte beyond the limit shows that it did not fit. */
	request->response_limit = attempt->kind == KIND_CALL ? settings.max_payload_size + 1 : settings.max_response_size;
	attempt->planned_wait = retry_planned_wait(endpoint, message, attempt->kind, earlier_failures);
}

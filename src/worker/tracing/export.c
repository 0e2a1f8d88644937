/*
 * export.c
 *		Sending spans to the collector of vector.otlp_url, by OTLP/HTTP with JSON.
 *
 * One batch is under way at a time, in the loop that the deliveries use, and
 * takes none of their slots.  Nothing ever waits for it: when the collector
 * falls behind, spans are dropped.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "limits/outcome.h"
#include "settings.h"
#include "worker/http/http.h"
#include "worker/tracing/export.h"

#define BATCH_BYTES (256 * 1024)
#define BACKLOG_BYTES (2 * 1024 * 1024)
#define BATCH_INTERVAL_MS 1000
#define MAX_ANSWER_BYTES 4096
#define TIMEOUT_MS 10000
#define MAX_TRIES 5
#define MAX_RETRY_WAIT_MS 60000
#define STOP_GRACE_MS 500
#define REPORT_INTERVAL_MS 60000

#define BATCH_HEAD                                                                                                     \
	"{\"resourceSpans\":[{\"resource\":{\"attributes\":[{\"key\":\"service.name\",\"value\":{\"stringValue\":"         \
	"\"vector-webhooks\"}}]},\"scopeSpans\":[{\"scope\":{\"name\":\"vector_webhooks\",\"version\":\"" VECTOR_VERSION   \
	"\"},\"spans\":["
#define BATCH_TAIL "]}]}]}"

typedef struct Batch
{
	StringInfoData body;
	int spans; /* 0 if it is not in use */
	int tries;
} Batch;

/* One fills while the other is sent. */
static Batch filling;
static Batch sending;

/* The settings can change under a request, so it has copies. */
static HttpExchange exchange;
static char *url;
static HeaderList header_lines;
static struct curl_slist headers[MAX_LISTED_HEADERS + 1];

static bool under_way;
static Instant send_at;
static Instant stop_at = NEVER;
static int64 dropped;

static void
drop(int spans, const char *reason)
{
	static Instant report_at;
	Instant now = clock_now();

	dropped += spans;
	if (now < report_at)
		return;
	ereport(LOG, errmsg("could not export spans to vector.otlp_url: %s", reason),
			errdetail("Spans dropped by this worker so far: %lld.", (long long) dropped));
	report_at = clock_after_ms(now, REPORT_INTERVAL_MS);
}

void
export_add(Span span)
{
	if (filling.body.len + span.length > BACKLOG_BYTES)
	{
		drop(1, "the backlog is full");
		return;
	}
	if (filling.spans == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(&filling.body);
		MemoryContextSwitchTo(caller);
	}
	appendStringInfoString(&filling.body, filling.spans++ == 0 ? BATCH_HEAD : ",");
	text_append(&filling.body, span);
}

static void
release_batch(void)
{
	pfree(sending.body.data);
	sending = (Batch){0};
}

static bool
is_worth_retrying(int status)
{
	return status == NO_ANSWER || status == 429 || status == 502 || status == 503 || status == 504;
}

/* A collector that takes only a part still answers 200.  The rest must not be sent again. */
static void
note_rejected(const HttpExchange *ended)
{
	Span answer = ended->response != NULL ? (Span){ended->response, ended->response_length} : span_of("");
	size_t cost = 0;
	Span count = json_unquote(json_find(answer, span_of("$.partialSuccess.rejectedSpans"), &cost));
	char digits[10];
	int rejected = text_copy(count, digits, sizeof(digits)) ? (int) strtol(digits, NULL, 10) : 0;

	if (rejected > 0)
		drop(Min(rejected, sending.spans), "the collector rejected a part of the batch");
}

/* The log gets only the cause: the full error can name the collector. */
static bool
after_export(HttpExchange *ended)
{
	int64 wait_ms = BATCH_INTERVAL_MS;

	if (outcome_is_success(ended->status))
	{
		note_rejected(ended);
		release_batch();
	}
	else if (is_worth_retrying(ended->status) && sending.tries < MAX_TRIES)
		wait_ms = Min(Max(wait_ms << (sending.tries - 1), ended->retry_after / 1000), MAX_RETRY_WAIT_MS);
	else
	{
		drop(sending.spans, ended->cause);
		release_batch();
	}
	send_at = clock_after_ms(clock_now(), wait_ms);
	under_way = false;
	return false;
}

/* A URL without a path stands for the standard one. */
static void
copy_url(void)
{
	CURLU *parts = curl_url();
	char *path = NULL;

	curl_free(url);
	url = NULL;
	if (curl_url_set(parts, CURLUPART_URL, settings.otlp_url, 0) == CURLUE_OK &&
		curl_url_get(parts, CURLUPART_PATH, &path, 0) == CURLUE_OK &&
		(strcmp(path, "/") != 0 || curl_url_set(parts, CURLUPART_PATH, "/v1/traces", 0) == CURLUE_OK))
		curl_url_get(parts, CURLUPART_URL, &url, 0);
	curl_free(path);
	curl_url_cleanup(parts);
}

static void
copy_headers(void)
{
	char *line = header_lines.lines;

	header_lines = *settings.otlp_headers;
	headers[0] = (struct curl_slist){(char *) "Content-Type: application/json", NULL};
	for (int i = 1; i <= header_lines.count; i++, line += strlen(line) + 1)
	{
		headers[i] = (struct curl_slist){line, NULL};
		headers[i - 1].next = &headers[i];
	}
}

static void
send_batch(void)
{
	copy_url();
	if (url == NULL)
	{
		release_batch();
		return;
	}
	copy_headers();
	exchange.request = (HttpRequest){.url = url,
									 .headers = headers,
									 .body = {sending.body.data, sending.body.len},
									 .timeout_ms = TIMEOUT_MS,
									 .response_limit = MAX_ANSWER_BYTES,
									 .from_settings = true};
	exchange.on_end = after_export;
	sending.tries++;
	under_way = true;
	http_start(&exchange);
}

void
export_run(Instant now, bool stopping)
{
	if (under_way)
		return;
	if (sending.spans == 0 && filling.spans > 0 && (now >= send_at || stopping || filling.body.len >= BATCH_BYTES))
	{
		sending = filling;
		filling = (Batch){0};
		appendStringInfoString(&sending.body, BATCH_TAIL);
		send_batch();
	}
	else if (sending.spans > 0 && now >= send_at)
		send_batch();
}

bool
export_is_finishing(Instant now)
{
	stop_at = Min(stop_at, clock_after_ms(now, STOP_GRACE_MS));
	return under_way && now < stop_at;
}

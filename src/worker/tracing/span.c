/*
 * span.c
 *		Passing a message's trace context on, and describing each attempt as a span.
 *
 * Of the URL a span has only the host: its path and query can be secrets.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/json.h"
#include "utils/memutils.h"

#include "limits/outcome.h"
#include "net/traceparent.h"
#include "settings.h"
#include "worker/tracing/export.h"
#include "worker/tracing/span.h"

/* OTLP's numbers. */
#define SPAN_KIND_CLIENT 3
#define STATUS_CODE_ERROR 2

#define UNIX_EPOCH_US ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* Begins with a comma, so it cannot come first.  Invalid UTF-8 would make the collector refuse the whole batch. */
static void
add_text(StringInfo json, const char *key, Span value)
{
	char *valid;

	if (value.length == 0)
		return;
	valid = palloc(4 * value.length + 1);
	text_escape_bytes(value, valid);
	appendStringInfo(json, ",{\"key\":\"%s\",\"value\":{\"stringValue\":", key);
	escape_json(json, valid);
	appendStringInfoString(json, "}}");
	pfree(valid);
}

static void
add_number(StringInfo json, const char *key, int value)
{
	appendStringInfo(json, "{\"key\":\"%s\",\"value\":{\"intValue\":\"%d\"}}", key, value);
}

static void
add_host(StringInfo json, Span url)
{
	char *text = pnstrdup(url.start, url.length);
	char host[256] = "";
	CURLU *parts = curl_url();
	char *found = NULL;

	if (curl_url_set(parts, CURLUPART_URL, text, 0) == CURLUE_OK &&
		curl_url_get(parts, CURLUPART_HOST, &found, 0) == CURLUE_OK)
		strlcpy(host, found, sizeof(host));
	curl_free(found);
	curl_url_cleanup(parts);
	add_text(json, "server.address", span_of(host));
}

static void
add_attributes(StringInfo json, const Draft *draft, const Row *endpoint, const Row *message)
{
	char endpoint_id[ID_TEXT_SIZE];

	id_format(row_uuid(endpoint, ENDPOINT_ID), endpoint_id);
	add_text(json, "vector.message_id", span_of(draft->id));
	add_text(json, "vector.endpoint_id", span_of(endpoint_id));
	add_text(json, "vector.tenant", draft_utf8(row_text(message, MESSAGE_TENANT)));
	add_text(json, "vector.event_type", row_text(message, MESSAGE_EVENT_TYPE));
}

static bool
is_sampled(const char *traceparent)
{
	return (strtol(traceparent + TRACE_FLAGS_AT, NULL, 16) & 1) != 0;
}

char *
span_begin(Draft *draft, const Row *endpoint, const Row *message, Span url, int attempt_number)
{
	char traceparent[TRACEPARENT_LENGTH + 1];
	StringInfoData json = {0};

	if (row_is_null(message, MESSAGE_TRACEPARENT) ||
		!traceparent_clean(row_text(message, MESSAGE_TRACEPARENT), traceparent))
		return NULL;

	if (settings.otlp_url[0] != '\0' && is_sampled(traceparent))
	{
		const char *method =
			row_is_null(message, MESSAGE_METHOD) ? "POST" : value_cstring(row_datum(message, MESSAGE_METHOD));
		uint64 id = pg_prng_uint64_range(&pg_global_prng_state, 1, PG_UINT64_MAX);
		char *parent_id = pnstrdup(traceparent + SPAN_ID_AT, SPAN_ID_LENGTH);

		hex_encode((const char *) &id, sizeof(id), traceparent + SPAN_ID_AT);
		initStringInfo(&json);
		appendStringInfo(
			&json,
			"{\"traceId\":\"%.*s\",\"spanId\":\"%.*s\",\"parentSpanId\":\"%s\",\"kind\":%d,\"name\":", TRACE_ID_LENGTH,
			traceparent + TRACE_ID_AT, SPAN_ID_LENGTH, traceparent + SPAN_ID_AT, parent_id, SPAN_KIND_CLIENT);
		escape_json(&json, method);
		appendStringInfoString(&json, ",\"attributes\":[");
		add_number(&json, "vector.attempt", attempt_number);
		add_text(&json, "http.request.method", span_of(method));
		add_host(&json, url);
		add_attributes(&json, draft, endpoint, message);
	}
	if (!draft_has_header(draft, "traceparent"))
		draft_add_header(draft, "traceparent", span_of(traceparent));
	return json.data != NULL ? MemoryContextStrdup(TopMemoryContext, json.data) : NULL;
}

void
span_end(const char *beginning, const HttpExchange *exchange, TimestampTz started_at, int64 duration_us)
{
	long long start_us = started_at + UNIX_EPOCH_US;
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoString(&json, beginning);
	if (exchange->status != NO_ANSWER)
	{
		appendStringInfoChar(&json, ',');
		add_number(&json, "http.response.status_code", exchange->status);
	}
	add_text(&json, "error.type", span_of(exchange->cause));
	appendStringInfo(&json, "],\"startTimeUnixNano\":\"%lld000\",\"endTimeUnixNano\":\"%lld000\"", start_us,
					 start_us + duration_us);
	if (!outcome_is_success(exchange->status))
		appendStringInfo(&json, ",\"status\":{\"code\":%d}", STATUS_CODE_ERROR);
	appendStringInfoChar(&json, '}');

	export_add((Span){json.data, json.len});
	pfree(json.data);
}

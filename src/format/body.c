/*
 * body.c
 *		The body of a request, in its endpoint's format.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/snapmgr.h"

#include "args/input.h"
#include "format/body.h"
#include "format/format.h"
#include "format/stored_template.h"
#include "format/templates.h"

#define TIME_TEXT_SIZE 40

PG_FUNCTION_INFO_V1(vector_webhooks_request_body);

static char *
put_number(char *end, int number, int digits, char after)
{
	end = pg_ultostr_zeropad(end, (uint32) number, digits);
	*end = after;
	return end + 1;
}

static Span
format_time(TimestampTz time, char text[TIME_TEXT_SIZE])
{
	struct pg_tm tm;
	fsec_t microseconds;
	char *end;

	if (timestamp2tm(time, NULL, &tm, &microseconds, NULL, NULL) != 0 || tm.tm_year < 0)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the time of the message is damaged"));
	end = put_number(text, tm.tm_year, 4, '-');
	end = put_number(end, tm.tm_mon, 2, '-');
	end = put_number(end, tm.tm_mday, 2, 'T');
	end = put_number(end, tm.tm_hour, 2, ':');
	end = put_number(end, tm.tm_min, 2, ':');
	end = put_number(end, tm.tm_sec, 2, '.');
	end = put_number(end, microseconds, 6, 'Z');
	return (Span){text, end - text};
}

bool
message_is_test(const Row *message)
{
	return !row_is_null(message, MESSAGE_KIND) && DatumGetChar(row_datum(message, MESSAGE_KIND)) == KIND_TEST;
}

Span
body_write(Draft *draft, const Row *endpoint, const Row *message)
{
	const Format *format = format_find(row_text(endpoint, ENDPOINT_FORMAT));
	const Layout layout = {.format = format,
						   .template = stored_template_open(row_text(endpoint, ENDPOINT_TEMPLATE)),
						   .envelope = DatumGetBool(row_datum(endpoint, ENDPOINT_ENVELOPE)),
						   .max_bytes = templates_max_output()};
	char time[TIME_TEXT_SIZE];
	const Event event = {.id = span_of(draft->id),
						 .type = row_text(message, MESSAGE_EVENT_TYPE),
						 .timestamp = format_time(row_time(message, MESSAGE_CREATED_AT), time),
						 .tenant = draft_utf8(row_text(message, MESSAGE_TENANT)),
						 .data = draft_utf8(row_text(message, MESSAGE_PAYLOAD)),
						 .is_test = message_is_test(message)};

	if (format == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the format of the endpoint is damaged"));
	templates_report(format->write(&layout, &event, &draft->text), span_of(""),
					 format->chat != NULL ? format->chat->max_bytes : layout.max_bytes);
	draft->has_body = true;
	return row_is_null(endpoint, ENDPOINT_CONTENT_TYPE) ? span_of(format->content_type) :
														  row_text(endpoint, ENDPOINT_CONTENT_TYPE);
}

Datum
vector_webhooks_request_body(PG_FUNCTION_ARGS)
{
	Store *store = store_open(GetActiveSnapshot());
	const Row *endpoint = store_row_of(store, TABLE_ENDPOINTS, PG_GETARG_DATUM(0));
	const Row *message = store_row_of(store, TABLE_MESSAGES, PG_GETARG_DATUM(1));
	Draft draft;

	input_require("a message's id", row_is_null(message, MESSAGE_ID));
	input_require("a message's payload", row_is_null(message, MESSAGE_PAYLOAD));
	draft_begin(&draft, row_uuid(message, MESSAGE_ID), GetCurrentTimestamp());
	body_write(&draft, endpoint, message);
	store_close(store);
	PG_RETURN_DATUM(value_of_text((Span){draft.text.data + draft.body_start, draft.text.len - draft.body_start}));
}

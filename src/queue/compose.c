/*
 * compose.c
 *		The body and the signed headers of a delivery, for the worker to send or a poll to hand out.
 *
 * A message from vector_publish carries its own headers and secret.  Any other
 * takes them from its endpoint, as they are at the time of the attempt.
 */
#include "postgres.h"

#include "utils/jsonb.h"

#include "format/body.h"
#include "queue/compose.h"
#include "signing/headers.h"

static void
add_custom_headers(Draft *draft, Datum headers)
{
	JsonbIterator *iterator = JsonbIteratorInit(&DatumGetJsonbP(headers)->root);
	JsonbIteratorToken token;
	JsonbValue item;
	const char *name = NULL;

	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = pnstrdup(item.val.string.val, item.val.string.len);
		else if (token == WJB_VALUE && item.type == jbvString)
			draft_add_header(draft, name, draft_open((Span){item.val.string.val, item.val.string.len}));
	}
}

static void
add_format_headers(Draft *draft, const Row *endpoint, const Row *message)
{
	if (!row_is_null(endpoint, ENDPOINT_USER_AGENT))
		draft_add_header(draft, "User-Agent", row_text(endpoint, ENDPOINT_USER_AGENT));
	if (!row_is_null(endpoint, ENDPOINT_TYPE_HEADER))
		draft_add_header(draft, value_cstring(row_datum(endpoint, ENDPOINT_TYPE_HEADER)),
						 row_text(message, MESSAGE_EVENT_TYPE));
}

void
compose_request(Draft *draft, const Row *endpoint, const Row *message, TimestampTz now)
{
	bool one_off = !row_is_null(message, MESSAGE_URL);
	NullableDatum headers = one_off ? row_nullable(message, MESSAGE_HEADERS) : row_nullable(endpoint, ENDPOINT_HEADERS);
	Span content_type = {0};

	draft_begin(draft, row_uuid(message, MESSAGE_ID), now);
	if (!row_is_null(message, MESSAGE_PAYLOAD) && !text_equals(row_text(message, MESSAGE_METHOD), span_of("GET")))
		content_type = body_write(draft, endpoint, message);
	draft_end_body(draft);

	if (draft->has_body)
		draft_add_header(draft, "Content-Type", content_type);
	signing_add_headers(draft, endpoint,
						one_off ? row_text(message, MESSAGE_SECRET) : row_text(endpoint, ENDPOINT_SECRET), now);
	add_format_headers(draft, endpoint, message);
	if (message_is_test(message))
		draft_add_header(draft, "webhook-test", span_of("true"));
	if (!headers.isnull)
		add_custom_headers(draft, headers.value);
}

bool
compose_is_at_fault(const ErrorData *error)
{
	return error->sqlerrcode != ERRCODE_CONFIG_FILE_ERROR && error->sqlerrcode != ERRCODE_QUERY_CANCELED &&
		   error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE;
}

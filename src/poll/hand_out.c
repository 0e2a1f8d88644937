/*
 * hand_out.c
 *		A delivery as a row of vector_poll.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "args/result.h"
#include "poll/hand_out.h"
#include "queue/compose.h"
#include "store/subtransaction.h"

typedef struct Building
{
	const Handout *handout;
	Draft draft;
	Datum headers;
} Building;

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *text, size_t length)
{
	JsonbValue value = {.type = jbvString, .val.string = {(int) length, unconstify(char *, text)}};

	pushJsonbValue(state, token, &value);
}

static Datum
headers_of(const Draft *draft)
{
	const char *line = draft->text.data + draft->body_end + 1;
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < draft->header_count; i++, line += strlen(line) + 1)
	{
		size_t name_length = strcspn(line, ":;");
		const char *value = line[name_length] == ':' ? line + name_length + 2 : "";

		value = pg_any_to_server(value, (int) strlen(value), PG_UTF8);
		push_string(&state, WJB_KEY, line, name_length);
		push_string(&state, WJB_VALUE, value, strlen(value));
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

/* libcurl and the worker's tracing add these two to a request that is sent. */
static void
build(void *argument)
{
	Building *building = argument;
	const Handout *handout = building->handout;
	Draft *draft = &building->draft;

	compose_request(draft, handout->endpoint, handout->message, handout->now);
	if (!draft_has_header(draft, "User-Agent"))
		draft_add_header(draft, "User-Agent", span_of(DEFAULT_USER_AGENT));
	if (!row_is_null(handout->message, MESSAGE_TRACEPARENT) && !draft_has_header(draft, "traceparent"))
		draft_add_header(draft, "traceparent", row_text(handout->message, MESSAGE_TRACEPARENT));
	building->headers = headers_of(draft);
}

static void
append_row(Handout *handout, const Building *building)
{
	const Draft *draft = &building->draft;
	Span body = {draft->text.data + draft->body_start, draft->body_end - draft->body_start};
	Field fields[] = {{"delivery_id", UUIDOID, row_datum(handout->delivery, QUEUE_ID)},
					  {"message_id", UUIDOID, row_datum(handout->delivery, QUEUE_MESSAGE_ID)},
					  {"headers", JSONBOID, building->headers},
					  {"body", BYTEAOID, value_of_text(body)}};

	result_append(handout->fcinfo, fields, lengthof(fields));
	handout->bytes += draft->text.len;
}

/* Building writes nothing, so its subtransaction takes no transaction id. */
char *
hand_out(Handout *handout)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "vector request", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller_context = MemoryContextSwitchTo(scratch);
	Building building = {handout};
	ErrorData *error = subtransaction_try(build, &building);
	char *reason = NULL;

	if (error == NULL)
		append_row(handout, &building);
	else if (compose_is_at_fault(error))
		reason = MemoryContextStrdup(caller_context, error->message);
	else
		ReThrowError(error);
	MemoryContextSwitchTo(caller_context);
	MemoryContextDelete(scratch);
	return reason;
}

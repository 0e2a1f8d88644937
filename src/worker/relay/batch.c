/*
 * batch.c
 *		Storing the messages that were fetched from an outbox.
 *
 * A message goes through the same checks and fan-out as one from vector_send,
 * under the id that the application was given.  If its id is here already, the
 * outbox had not heard that it was stored, and it is skipped.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/clock.h"
#include "filter/labels.h"
#include "send/send.h"
#include "store/calls.h"
#include "store/subtransaction.h"
#include "worker/relay/batch.h"
#include "worker/relay/lease.h"

#define MESSAGE_COLUMNS                                                                                                \
	"position, id, event_type, payload, tenant, idempotency_key, ordering_key, endpoint_ids, delay_us, traceparent"

/* At most 1,000 messages, and no more once their payloads come to 4 MB. */
#define PULL_QUERY                                                                                                     \
	"SELECT " MESSAGE_COLUMNS ", labels, snapshot FROM vector_outbox.pull(true, $3, $4, $1, $2, 1000, 4194304)"
#define OLD_PULL_QUERY "SELECT " MESSAGE_COLUMNS ", NULL, NULL FROM vector_outbox.pull($1, $2, 1000, 4194304)"

#define COUNT_QUERY "SELECT waiting, coalesce(oldest_age_us, 0) FROM vector_outbox.backlog"

/* One worker serves all relays, so a batch with costly filters is cut short.  The rest is fetched again. */
#define STORE_MS 200

enum
{
	PULLED_POSITION,
	PULLED_ID,
	PULLED_EVENT_TYPE,
	PULLED_PAYLOAD,
	PULLED_TENANT,
	PULLED_IDEMPOTENCY_KEY,
	PULLED_ORDERING_KEY,
	PULLED_ENDPOINT_IDS,
	PULLED_DELAY_US,
	PULLED_TRACEPARENT,
	PULLED_LABELS,
	PULLED_SNAPSHOT, /* in a last row, which is no message */
	NUM_PULLED
};

/* Some consecutive rows of a batch. */
typedef struct Rows
{
	const PGresult *batch;
	Accounts *accounts;
	int first;
	int end;
	Instant stop_at; /* store_rows() then lowers end, but stores at least one */
} Rows;

static char *
column_as_array(const PGresult *batch, int count, int column)
{
	StringInfoData array;

	initStringInfo(&array);
	appendStringInfoChar(&array, '{');
	for (int row = 0; row < count; row++)
		appendStringInfo(&array, "%s%s", row > 0 ? "," : "", PQgetvalue(batch, row, column));
	appendStringInfoChar(&array, '}');
	return array.data;
}

int
batch_size(const PGresult *batch)
{
	int rows = PQntuples(batch);

	return rows > 0 && PQgetisnull(batch, rows - 1, PULLED_POSITION) ? rows - 1 : rows;
}

void
batch_request(Link *link, const Progress *progress)
{
	const PGresult *last = progress->batch;
	bool goes_on = progress->goes_on && batch_size(last) < PQntuples(last);
	const char *parameters[] = {column_as_array(last, progress->num_stored, PULLED_POSITION),
								column_as_array(last, progress->num_stored, PULLED_ID), lease_server(),
								goes_on ? PQgetvalue(last, batch_size(last), PULLED_SNAPSHOT) : ""};

	if (progress->is_old)
		link_query(link, OLD_PULL_QUERY, 2, parameters);
	else
		link_query(link, PULL_QUERY, lengthof(parameters), parameters);
}

void
batch_request_count(Link *link, const Progress *progress)
{
	const char *after = progress->goes_on && progress->num_stored > 0 ?
							PQgetvalue(progress->batch, progress->num_stored - 1, PULLED_POSITION) :
							"0";

	if (progress->is_old)
		link_query(link, COUNT_QUERY "()", 0, NULL);
	else
		link_query(link, COUNT_QUERY "(true, $1)", 1, &after);
}

static const char *
field(const PGresult *batch, int row, int column)
{
	if (PQgetisnull(batch, row, column))
		return NULL;
	return pg_any_to_server(PQgetvalue(batch, row, column), PQgetlength(batch, row, column), PG_UTF8);
}

static NullableDatum
field_as_bytes(const PGresult *batch, int row, int column)
{
	return ARG_TEXT(PQgetisnull(batch, row, column) ? NULL : PQgetvalue(batch, row, column));
}

static pg_uuid_t *
message_id(const PGresult *batch, int row)
{
	return DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(PQgetvalue(batch, row, PULLED_ID))));
}

static Interval
delay_left(const PGresult *batch, int row)
{
	return (Interval){.time = pg_strtoint64(PQgetvalue(batch, row, PULLED_DELAY_US))};
}

static void
store_row(const PGresult *batch, int row, Accounts *accounts)
{
	const char *endpoint_ids = field(batch, row, PULLED_ENDPOINT_IDS);
	const char *labels = field(batch, row, PULLED_LABELS);
	Interval delay = delay_left(batch, row);
	NullableDatum arguments[] = {
		ARG_TEXT(field(batch, row, PULLED_EVENT_TYPE)),
		ARG_TEXT(field(batch, row, PULLED_PAYLOAD)),
		ARG_TEXT(field(batch, row, PULLED_TENANT)),
		ARG_TEXT(field(batch, row, PULLED_IDEMPOTENCY_KEY)),
		endpoint_ids != NULL ? ARG(OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, endpoint_ids), UUIDOID, -1)) :
							   ARG_NULL,
		ARG(IntervalPGetDatum(&delay)),
		ARG_TEXT(field(batch, row, PULLED_ORDERING_KEY))};
	Outgoing outgoing = send_check_arguments(arguments, TEXTOID);

	if (labels != NULL)
		outgoing.labels = labels_clean(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(labels))), false);
	outgoing.id = message_id(batch, row);
	outgoing.traceparent = field(batch, row, PULLED_TRACEPARENT);
	outgoing.accounts = accounts;
	send_message(&outgoing);
}

static void
store_rows(void *argument)
{
	Rows *rows = argument;
	MemoryContext scratch = AllocSetContextCreate(CurTransactionContext, "vector relayed row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller_context = MemoryContextSwitchTo(scratch);

	for (int row = rows->first; row < rows->end; row++)
	{
		store_row(rows->batch, row, rows->accounts);
		MemoryContextReset(scratch);
		if (clock_now() >= rows->stop_at)
			rows->end = row + 1;
	}
	MemoryContextSwitchTo(caller_context);
	MemoryContextDelete(scratch);
}

/* Whether trying again could not help: bad input, a limit, or an endpoint or event type that does not exist. */
static bool
is_the_rows_fault(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   error->sqlerrcode == ERRCODE_UNDEFINED_OBJECT;
}

static void
reject(const pg_uuid_t *relay_id, const PGresult *batch, int row, const char *reason)
{
	Interval delay = delay_left(batch, row);

	CALL_SQL(reject_relayed, ARG(PointerGetDatum(relay_id)), ARG_UUID(message_id(batch, row)), ARG_TEXT(reason),
			 field_as_bytes(batch, row, PULLED_TENANT), field_as_bytes(batch, row, PULLED_EVENT_TYPE),
			 field_as_bytes(batch, row, PULLED_PAYLOAD), field_as_bytes(batch, row, PULLED_IDEMPOTENCY_KEY),
			 field_as_bytes(batch, row, PULLED_ORDERING_KEY), field_as_bytes(batch, row, PULLED_ENDPOINT_IDS),
			 field_as_bytes(batch, row, PULLED_LABELS), ARG(IntervalPGetDatum(&delay)));
}

/* Nearly every batch is stored in one go.  One with a bad row is done again, a row at a time. */
int
batch_store(const pg_uuid_t *relay_id, const PGresult *batch, Accounts *accounts)
{
	Rows all = {batch, accounts, 0, batch_size(batch), clock_after_ms(clock_now(), STORE_MS)};
	Instant stop_at;
	int row;

	if (PQnfields(batch) != NUM_PULLED)
		elog(ERROR, "the outbox returned %d columns, not %d", PQnfields(batch), NUM_PULLED);
	if (subtransaction_try(store_rows, &all) == NULL)
		return all.end;

	stop_at = clock_after_ms(clock_now(), STORE_MS);
	for (row = 0; row < batch_size(batch) && (row == 0 || clock_now() < stop_at); row++)
	{
		ErrorData *error = subtransaction_try(store_rows, &(Rows){batch, accounts, row, row + 1, NEVER});

		if (error == NULL)
			continue;
		if (!is_the_rows_fault(error))
			ReThrowError(error);
		reject(relay_id, batch, row, error->message);
	}
	return row;
}

/*
 * tally.c
 *		Seeing that a row which C writes to the log is counted once.
 *
 * Nearly all rows are left to be counted from the log.  One whose time has been
 * closed gets a tally instead.  sql/extension/counts/README.md has the scheme.
 */
#include "postgres.h"

#include "access/xact.h"

#include "base/compat.h"
#include "counts/tally.h"
#include "shmem/closing.h"
#include "store/ids.h"

PG_FUNCTION_INFO_V1(vector_webhooks_close_log);

Datum
vector_webhooks_close_log(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(closing_advance(PG_GETARG_TIMESTAMPTZ(0)));
}

/* A restart empties shared memory, and the clock may since have gone back. */
static void
recall_closing_time(Store *store)
{
	Row *progress;

	STORE_SCAN(store, COUNTED_BY_SINGLETON, EQUALS(BoolGetDatum(true)));
	if ((progress = store_next(store, COUNTED_BY_SINGLETON)) != NULL)
		closing_advance(row_time(progress, COUNTED_CLOSED_UNTIL));
}

/* Marks the row.  If it is late, returns its tally for the caller to finish. */
static Row *
tally_if_late(Store *store, Row *row, ColumnId time, ColumnId tallied_at)
{
	static bool recalled = false;

	/* Before the update, all of the log is yet to be counted. */
	if (catalog_positions[tallied_at] == COLUMN_ABSENT)
		return NULL;
	if (!recalled)
		recall_closing_time(store);
	recalled = true;

	/* Whoever closes this time after we have looked finds us by our id and our lock on the table, and waits. */
	GetTopTransactionId();
	if (row_time(row, time) >= closing_time())
	{
		row_set_nullable(row, tallied_at, (NullableDatum){.isnull = true});
		return NULL;
	}
	row_set(row, tallied_at, TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()));
	return store_new_row(store, TABLE_TALLIES);
}

static void
insert_tally(Store *store, Row *tally, TimestampTz created_at)
{
	pg_uuid_t id = id_generate();

	row_set(tally, TALLY_ID, UUIDPGetDatum(&id));
	row_set(tally, TALLY_CREATED_AT, TimestampTzGetDatum(created_at));
	row_set(tally, TALLY_WEIGHT, Int64GetDatum(1));
	store_insert(store, TABLE_TALLIES, tally);
}

void
tally_message(Store *store, Row *message)
{
	Row *tally = tally_if_late(store, message, MESSAGE_CREATED_AT, MESSAGE_TALLIED_AT);

	if (tally == NULL)
		return;
	row_set_nullable(tally, TALLY_TENANT, row_nullable(message, MESSAGE_TENANT));
	row_set(tally, TALLY_KIND, row_datum(message, MESSAGE_KIND));
	row_set(tally, TALLY_STATUS, CStringGetTextDatum("sent"));
	insert_tally(store, tally, row_time(message, MESSAGE_CREATED_AT));
}

/* The same as vector_internal.delay_of(). */
int64
tally_delay(const Row *history)
{
	TimestampTz due_at = Max(id_time(row_uuid(history, HISTORY_DELIVERY_ID)), row_time(history, HISTORY_DELAYED_UNTIL));

	return Max(0, row_time(history, HISTORY_LOGGED_AT) + row_int(history, HISTORY_DURATION_US) - due_at);
}

void
tally_history(Store *store, Row *history)
{
	Row *tally = tally_if_late(store, history, HISTORY_LOGGED_AT, HISTORY_TALLIED_AT);

	if (tally == NULL)
		return;
	row_set_nullable(tally, TALLY_TENANT, row_nullable(history, HISTORY_TENANT));
	row_set(tally, TALLY_KIND, row_datum(history, HISTORY_KIND));
	row_set_nullable(tally, TALLY_STATUS, row_nullable(history, HISTORY_STATUS));
	if (DatumGetBool(row_datum(history, HISTORY_ATTEMPTED)))
	{
		row_set(tally, TALLY_ENDPOINT_ID, row_datum(history, HISTORY_ENDPOINT_ID));
		row_set(tally, TALLY_ATTEMPTED_AT, row_datum(history, HISTORY_LOGGED_AT));
		row_set(tally, TALLY_DURATION_US, Int64GetDatum(row_int(history, HISTORY_DURATION_US)));
		if (DatumGetBool(row_datum(history, HISTORY_SUCCESS)))
			row_set(tally, TALLY_DELAY_US, Int64GetDatum(tally_delay(history)));
		else
			row_set_nullable(tally, TALLY_CAUSE, row_nullable(history, HISTORY_CAUSE));
	}
	insert_tally(store, tally, id_time(row_uuid(history, HISTORY_DELIVERY_ID)));
}

/*
 * cursor.c
 *		Where the next poll of an endpoint starts to read.
 *
 * Finished deliveries leave dead rows at the front of the index, and an old
 * snapshot keeps them there.  So pollers share a cursor, which passes only rows
 * that can never be seen again.  It stops at one whose insertion or lease is not
 * committed yet, so it needs no word of a commit or a rollback.  A row can still
 * be written behind it, with a time that was read long before.  The worker hears
 * of that as of any row, and takes the cursor back.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "poll/cursor.h"
#include "shmem/tracker.h"
#include "store/store.h"

TimestampTz
cursor_advance(const pg_uuid_t *endpoint_id, TimestampTz now)
{
	TimestampTz shared = tracker_read_cursor(endpoint_id);
	TimestampTz start = shared > now ? DUE_TEST + 1 : Max(shared, DUE_TEST + 1);
	TimestampTz cursor = start;
	Store *store = store_open_with_past(TABLE_QUEUE);
	Row *row;

	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(endpoint_id)), AT_LEAST(TimestampTzGetDatum(start)),
			   BELOW(TimestampTzGetDatum(now)));
	while ((row = store_next(store, QUEUE_BY_DUE)) != NULL && store_row_is_past(row))
	{
		CHECK_FOR_INTERRUPTS();
		cursor = row_time(row, QUEUE_DUE_AT) + 1;
	}
	if (row != NULL)
		cursor = Min(cursor, row_time(row, QUEUE_DUE_AT));
	store_close(store);

	tracker_note_poll(endpoint_id, shared, cursor);
	return cursor;
}

/*
 * ordering.c
 *		The worker's part in keeping the deliveries of one ordering key in order.  See queue/line.c.
 */
#include "postgres.h"

#include "queue/line.h"
#include "worker/delivery/ordering.h"

#define NOTES_PER_VISIT 256

bool
ordering_holds_back(Store *store, Row *delivery)
{
	if (line_predecessor(store, delivery) == NULL)
		return false;
	line_park(store, delivery);
	return true;
}

/* Returns false if a user has the row locked. */
static bool
unpark_first_after(Store *store, Lane *lane, Datum key, int64 position, TimestampTz now)
{
	Unparking result = line_unpark_first_after(store, &lane->id, key, position, now);

	if (result == UNPARKED)
	{
		lane_rewind(lane, now);
		lane_queue_at(lane, AT_ONCE);
	}
	return result != UNPARK_LATER;
}

static void
leave_note(Store *store, Lane *lane, Datum key)
{
	line_leave_note(store, &lane->id, key);
	lane->read_notes = true;
	lane_queue(lane);
}

void
ordering_release_next(Store *store, Lane *lane, const Row *delivery, TimestampTz now)
{
	Datum key = row_datum(delivery, QUEUE_ORDERING_KEY);

	if (!row_is_null(delivery, QUEUE_ORDERING_KEY) &&
		!unpark_first_after(store, lane, key, line_position(delivery), now))
		leave_note(store, lane, key);
}

/* Every run of parked rows follows one that is not parked, or has a note.  So only that one's end needs a note. */
void
ordering_release_later(Store *store, Lane *lane, const Row *delivery)
{
	Datum key = row_datum(delivery, QUEUE_ORDERING_KEY);
	Row *next;

	if (row_is_null(delivery, QUEUE_ORDERING_KEY) || row_is_parked(delivery))
		return;
	next = line_first_after(store, &lane->id, key, line_position(delivery));
	if (next != NULL && row_is_parked(next))
		leave_note(store, lane, key);
}

/* A note that cannot be acted on stays for the sweep that follows the end of the user's transaction. */
void
ordering_read_notes(Store *store, Lane *lane, TimestampTz now)
{
	int handled = 0;
	Row *note;

	/* During a purge each would only unpark what is about to go. */
	if (!lane->read_notes || lane->purging)
		return;

	STORE_SCAN(store, NOTES_BY_ENDPOINT, EQUALS(UUIDPGetDatum(&lane->id)));
	while (handled < NOTES_PER_VISIT && (note = store_next(store, NOTES_BY_ENDPOINT)) != NULL)
	{
		if (unpark_first_after(store, lane, row_datum(note, NOTE_ORDERING_KEY), PG_INT64_MIN, now) &&
			store_delete(store, TABLE_ORDERING_NOTES, note))
			handled++;
	}
	lane->read_notes = handled == NOTES_PER_VISIT;
	if (lane->read_notes)
		lane_queue(lane);
}

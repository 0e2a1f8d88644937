/*
 * line.c
 *		The line of pending deliveries that share an endpoint and an ordering key.
 *
 * Senders queue every delivery as due, and draw its position from a sequence.
 * Whoever meets one whose predecessor is still pending parks it at the far end
 * of the index, so that a long line behind a failing delivery is not read again
 * and again.  When a delivery ends, the next is unparked.
 *
 * A row must not be parked just as its predecessor ends, with neither side
 * seeing the other.  For most endpoints the worker does both.  A user who
 * cancels leaves it a note in vector_internal.ordering_notes.  Pollers write
 * first and look afterwards: one that has parked a row looks at its predecessor,
 * and one that has ended a row looks at the next, under a new snapshot.  So at
 * least one of them sees the other's change, and leaves a note.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"

#include "base/clock.h"
#include "queue/line.h"
#include "store/ids.h"

/*
 * Behind the first of a key lie the dead rows of all that went before, which an
 * old snapshot keeps.  Where passing them took long, the search starts at the
 * last known first for a second and this multiple of that time.  It cannot do so
 * for good: a transaction may yet commit a delayed delivery at an earlier position.
 */
#define SLOW_SEARCH_US 25
#define SHORTCUT_MULTIPLE 50
#define NUM_SHORTCUTS 1024

typedef struct Shortcut
{
	uint64 line; /* a hash of the endpoint and the key */
	int64 position;
	Instant until;
} Shortcut;

static Shortcut shortcuts[NUM_SHORTCUTS];

/* Part of each hash.  A transaction that does not commit brings back what it had ended, which voids all shortcuts. */
static uint64 rollbacks;

static void
at_transaction_end(XactEvent event, void *unused)
{
	rollbacks += event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *unused)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB;
}

static uint64
hash_of_line(const pg_uuid_t *endpoint_id, Span key)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	return hash_bytes_extended((const unsigned char *) key.start, (int) key.length,
							   hash_bytes_extended(endpoint_id->data, UUID_LEN, rollbacks));
}

int64
line_position(const Row *delivery)
{
	return DatumGetInt64(row_datum(delivery, QUEUE_POSITION));
}

/* The nearest pending delivery with the same endpoint and key, beyond the bound. */
static Row *
find_in_line(Store *store, const pg_uuid_t *endpoint_id, Datum key, Bound position)
{
	STORE_SCAN(store, QUEUE_BY_ORDER, EQUALS(UUIDPGetDatum(endpoint_id)), EQUALS(key), position);
	return position.strategy == BTLessStrategyNumber ? store_previous(store, QUEUE_BY_ORDER) :
													   store_next(store, QUEUE_BY_ORDER);
}

static Row *
find_predecessor(Store *store, const pg_uuid_t *endpoint_id, Datum key, int64 position)
{
	uint64 line = hash_of_line(endpoint_id, value_text(key));
	Shortcut *shortcut = &shortcuts[line % NUM_SHORTCUTS];
	Instant started_at = clock_now();
	Row *earlier;
	int64 took;

	if (shortcut->line == line && started_at < shortcut->until && position >= shortcut->position)
	{
		shortcut->position =
			line_position(find_in_line(store, endpoint_id, key, AT_LEAST(Int64GetDatum(shortcut->position))));
		return shortcut->position == position ? NULL :
												find_in_line(store, endpoint_id, key, BELOW(Int64GetDatum(position)));
	}

	earlier = find_in_line(store, endpoint_id, key, BELOW(Int64GetDatum(position)));
	took = clock_now() - started_at;
	if (earlier == NULL && took >= SLOW_SEARCH_US)
		*shortcut = (Shortcut){line, position, started_at + USECS_PER_SEC + SHORTCUT_MULTIPLE * took};
	else if (shortcut->line == line)
		shortcut->until = AT_ONCE;
	return earlier;
}

Row *
line_predecessor(Store *store, const Row *delivery)
{
	if (row_is_null(delivery, QUEUE_ORDERING_KEY))
		return NULL;
	return find_predecessor(store, row_uuid(delivery, QUEUE_ENDPOINT_ID), row_datum(delivery, QUEUE_ORDERING_KEY),
							line_position(delivery));
}

Row *
line_first_after(Store *store, const pg_uuid_t *endpoint_id, Datum key, int64 position)
{
	return find_in_line(store, endpoint_id, key, ABOVE(Int64GetDatum(position)));
}

/* Each gets a time of its own, so that a cursor can stop between them. */
void
line_park(Store *store, Row *delivery)
{
	Row *parked = store_copy_row(store, TABLE_QUEUE, delivery);

	row_set(parked, QUEUE_PARKED_DUE_AT, row_datum(delivery, QUEUE_DUE_AT));
	row_set(parked, QUEUE_DUE_AT, TimestampTzGetDatum(DUE_PARKED + line_position(delivery)));
	store_update(store, TABLE_QUEUE, delivery, parked);
}

Unparking
line_unpark_first_after(Store *store, const pg_uuid_t *endpoint_id, Datum key, int64 position, TimestampTz now)
{
	Row *next = line_first_after(store, endpoint_id, key, position);
	Row *unparked;

	if (next == NULL)
		return NOTHING_PARKED;
	if (!row_is_parked(next))
		return store_row_is_changed_by_another(next) ? UNPARK_LATER : NOTHING_PARKED;

	/* It was due when it was parked.  Its old time would send the cursor back over all that came since. */
	unparked = store_copy_row(store, TABLE_QUEUE, next);
	row_set(unparked, QUEUE_DUE_AT, TimestampTzGetDatum(now));
	row_set(unparked, QUEUE_SCHEDULED_AT, TimestampTzGetDatum(now));
	row_set_nullable(unparked, QUEUE_PARKED_DUE_AT, (NullableDatum){.isnull = true});
	return store_update(store, TABLE_QUEUE, next, unparked) ? UNPARKED : UNPARK_LATER;
}

void
line_leave_note(Store *store, const pg_uuid_t *endpoint_id, Datum key)
{
	pg_uuid_t id = id_generate();
	Row *note = store_new_row(store, TABLE_ORDERING_NOTES);

	row_set(note, NOTE_ENDPOINT_ID, UUIDPGetDatum(endpoint_id));
	row_set(note, NOTE_ID, UUIDPGetDatum(&id));
	row_set(note, NOTE_ORDERING_KEY, key);
	store_insert(store, TABLE_ORDERING_NOTES, note);
}

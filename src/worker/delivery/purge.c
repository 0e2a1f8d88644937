/*
 * purge.c
 *		Ending the deliveries of an endpoint that will take no more.
 *
 * This goes in batches, so that a backlog of millions stalls no other endpoint.
 * Deliveries in flight get their own result, and come back here if that is a retry.
 */
#include "postgres.h"

#include "queue/history.h"
#include "store/ids.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/attempt.h"
#include "worker/delivery/ordering.h"
#include "worker/delivery/purge.h"

#define PURGE_BATCH 1000

/* A delivery that was delayed past the cutoff has not been waiting for the endpoint. */
static bool
was_waiting_at(const Row *delivery, TimestampTz cutoff)
{
	TimestampTz due_at = row_time(delivery, QUEUE_DUE_AT);

	return id_time(row_uuid(delivery, QUEUE_ID)) <= cutoff &&
		   (due_at <= cutoff || row_is_parked(delivery) || row_int(delivery, QUEUE_RETRIES_USED) > 0);
}

/* One that a poller has lies among the others. */
static bool
is_test(const Row *delivery)
{
	return DatumGetChar(row_datum(delivery, QUEUE_KIND)) == KIND_TEST;
}

static bool
end_one(Store *store, Lane *lane, Row *delivery, Ending ending, const char *reason)
{
	const pg_uuid_t *id = row_uuid(delivery, QUEUE_ID);
	bool deleted;

	if (attempt_exists(id) || aside_is_suspect(id))
		return false;
	aside_suspect(id);
	deleted = store_delete(store, TABLE_QUEUE, delivery);
	if (deleted)
	{
		history_add_ending(store, delivery, ending, reason);
		ordering_release_later(store, lane, delivery);
	}
	aside_suspect(&lane->id);
	return deleted;
}

static bool
purge(Store *store, Lane *lane, Ending ending, const char *reason, TimestampTz first, TimestampTz cutoff)
{
	TimestampTz from = lane->purging ? Max(lane->cursor, first) : first;
	int ended = 0;
	int seen = 0;
	Row *delivery;

	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), AT_LEAST(TimestampTzGetDatum(from)));
	while (seen++ < PURGE_BATCH && (delivery = store_next(store, QUEUE_BY_DUE)) != NULL)
	{
		lane->cursor = row_time(delivery, QUEUE_DUE_AT);
		if (was_waiting_at(delivery, cutoff) && (first == DUE_TEST || !is_test(delivery)) &&
			end_one(store, lane, delivery, ending, reason))
			ended++;
	}

	/* A batch of rows that a user has locked, all due at once, would never end.  The sweep returns to them. */
	lane->purging = seen > PURGE_BATCH && (ended > 0 || lane->cursor > from);
	if (lane->purging || lane->read_notes)
		lane_queue(lane);
	if (!lane->purging)
		lane_rewind(lane, DUE_TEST);
	return !lane->purging;
}

void
purge_cancel(Store *store, Lane *lane, bool deleted)
{
	/* Tests go to a disabled endpoint, but not to a deleted one. */
	purge(store, lane, ENDING_CANCELLED, deleted ? REASON_DELETED : REASON_DISABLED, deleted ? DUE_TEST : DUE_TEST + 1,
		  DT_NOEND);
}

bool
purge_expire(Store *store, Lane *lane)
{
	return purge(store, lane, ENDING_FAILED, "unreachable for longer than vector.disable_unreachable_after",
				 DUE_TEST + 1, lane->outage.expired_at);
}

/*
 * lease.c
 *		A delivery that a poller has, and the ways in which that ends.
 *
 * A lease is the row's due_at, moved to a band of its own beyond all real times.
 * So polls do not read leased rows, the worker finds the leases that run out
 * without reading the backlog, and making retries due leaves them alone.
 *
 * An acknowledgement names only the delivery.  Once a lease has run out, a
 * reported failure may thus be the late word of the poller that lost it.  It is
 * kept until the present lease ends, so that its holder can still succeed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "limits/outcome.h"
#include "poll/lease.h"
#include "queue/history.h"
#include "queue/line.h"
#include "queue/retry.h"
#include "shmem/wakeup.h"

#define CAUSE_REPORTED "failed by the poller"
#define CAUSE_EXPIRED "lease ended"
#define ERROR_EXPIRED "the lease ended without an acknowledgement"

typedef struct Ended
{
	pg_uuid_t endpoint_id;
	Datum key;
	int64 position;
} Ended;

bool
lease_begin(Store *store, Row *delivery, const Row *message, TimestampTz now, int64 length)
{
	Row *leased = store_copy_row(store, TABLE_QUEUE, delivery);

	row_set(leased, QUEUE_DUE_AT, TimestampTzGetDatum(DUE_LEASED + now + length));
	row_set(leased, QUEUE_PARKED_DUE_AT, TimestampTzGetDatum(now + length));
	row_set(leased, QUEUE_SCHEDULED_AT, TimestampTzGetDatum(now));
	row_set_nullable(leased, QUEUE_DELAYED_UNTIL, row_nullable(message, MESSAGE_DELAYED_UNTIL));
	return store_update(store, TABLE_QUEUE, delivery, leased);
}

static bool
end_delivery(Settlement *settlement, Row *delivery)
{
	Ended *ended;

	if (!store_delete(settlement->store, TABLE_QUEUE, delivery))
		return false;
	if (row_is_null(delivery, QUEUE_ORDERING_KEY))
		return true;

	ended = palloc(sizeof(Ended));
	*ended = (Ended){*row_uuid(delivery, QUEUE_ENDPOINT_ID),
					 datumCopy(row_datum(delivery, QUEUE_ORDERING_KEY), false, -1), line_position(delivery)};
	settlement->ended = lappend(settlement->ended, ended);
	return true;
}

static bool
counts_against_endpoint(Store *store, const Row *delivery)
{
	const Row *endpoint = store_find(store, ENDPOINTS_BY_ID, row_uuid(delivery, QUEUE_ENDPOINT_ID));

	return endpoint != NULL &&
		   retry_counts_against_endpoint(row_uuid(delivery, QUEUE_ID), row_time(endpoint, ENDPOINT_ASKED_AT));
}

/* Only the worker writes an endpoint's outage, so it is told of the result.  cause is NULL for a success. */
static void
log_attempt(Settlement *settlement, const Row *delivery, const char *cause, const char *error, Ending ending)
{
	const pg_uuid_t *endpoint_id = row_uuid(delivery, QUEUE_ENDPOINT_ID);
	TimestampTz started_at = row_time(delivery, QUEUE_SCHEDULED_AT);
	const Result result = {.delivery_id = row_uuid(delivery, QUEUE_ID),
						   .message_id = row_uuid(delivery, QUEUE_MESSAGE_ID),
						   .endpoint_id = endpoint_id,
						   .tenant = row_nullable(delivery, QUEUE_TENANT),
						   .kind = DatumGetChar(row_datum(delivery, QUEUE_KIND)),
						   .number = row_int(delivery, QUEUE_ATTEMPTS) + 1,
						   .delayed_until = row_time(delivery, QUEUE_DELAYED_UNTIL),
						   .started_at = started_at,
						   .duration = Max(0, settlement->now - started_at),
						   .success = cause == NULL,
						   .status = NO_ANSWER,
						   .cause = cause,
						   .error = error};

	history_add_attempt(settlement->store, &result, ending);
	tracker_count_attempt(endpoint_id, result.success, result.duration);
	wakeup_endpoint(endpoint_id, DT_NOEND);
	if (result.kind == KIND_TEST)
		return;
	wakeup_count(endpoint_id, result.success ? COUNT_POLLED_SUCCESSES : COUNT_POLLED_FAILURES, 1);
	if (ending == ENDING_FAILED && counts_against_endpoint(settlement->store, delivery))
		wakeup_count(endpoint_id, COUNT_POLLED_GIVEN_UP, 1);
}

bool
lease_succeed(Settlement *settlement, Row *delivery)
{
	if (!end_delivery(settlement, delivery))
		return false;
	log_attempt(settlement, delivery, NULL, NULL, ENDING_SUCCEEDED);
	return true;
}

static int64
planned_wait(Store *store, const Row *delivery)
{
	const Row *endpoint = store_find(store, ENDPOINTS_BY_ID, row_uuid(delivery, QUEUE_ENDPOINT_ID));
	const Row *message = store_find(store, MESSAGES_BY_ID, row_uuid(delivery, QUEUE_MESSAGE_ID));

	if (endpoint == NULL || message == NULL)
		return NO_RETRY;
	return retry_planned_wait(endpoint, message, DatumGetChar(row_datum(delivery, QUEUE_KIND)),
							  row_int(delivery, QUEUE_RETRIES_USED));
}

/* error is NULL if the poller said nothing. */
static bool
fail_attempt(Settlement *settlement, Row *delivery, const char *error)
{
	Store *store = settlement->store;
	int64 wait = planned_wait(store, delivery);
	int number = row_int(delivery, QUEUE_ATTEMPTS) + 1;
	bool early = retry_was_asked_for(delivery, row_time(delivery, QUEUE_SCHEDULED_AT), DT_NOBEGIN);
	bool goes_on = early || wait != NO_RETRY;

	if (goes_on)
	{
		Row *retry = early ? retry_row_unspent(store, delivery, number, settlement->now, 0) :
							 retry_row(store, delivery, number, settlement->now, wait, 0);

		row_set(retry, QUEUE_LEASE_LAPSED, BoolGetDatum(error == NULL));
		wakeup_endpoint(row_uuid(delivery, QUEUE_ENDPOINT_ID), row_time(retry, QUEUE_DUE_AT));
		if (!store_update(store, TABLE_QUEUE, delivery, retry))
			return false;
	}
	else if (!end_delivery(settlement, delivery))
		return false;

	log_attempt(settlement, delivery, error != NULL ? CAUSE_REPORTED : CAUSE_EXPIRED,
				error != NULL ? error : ERROR_EXPIRED, goes_on ? ENDING_NONE : ENDING_FAILED);
	return true;
}

bool
lease_fail(Settlement *settlement, Row *delivery, Datum error)
{
	Row *noted;

	if (!DatumGetBool(row_datum(delivery, QUEUE_LEASE_LAPSED)) || store_row_is_own(delivery))
		return fail_attempt(settlement, delivery, value_cstring(error));

	noted = store_copy_row(settlement->store, TABLE_QUEUE, delivery);
	row_set(noted, QUEUE_LEASE_ERROR, error);
	return store_update(settlement->store, TABLE_QUEUE, delivery, noted);
}

bool
lease_expire(Settlement *settlement, Row *delivery)
{
	return fail_attempt(
		settlement, delivery,
		row_is_null(delivery, QUEUE_LEASE_ERROR) ? NULL : value_cstring(row_datum(delivery, QUEUE_LEASE_ERROR)));
}

bool
lease_give_up(Settlement *settlement, Row *delivery, const char *error)
{
	if (!end_delivery(settlement, delivery))
		return false;
	history_add_ending(settlement->store, delivery, ENDING_FAILED, psprintf(REASON_UNBUILT "%s", error));
	return true;
}

/* The snapshot must be newer than the deletions: see line.c. */
void
lease_finish(Settlement *settlement)
{
	Store *store;
	ListCell *cell;

	if (settlement->ended == NIL)
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	store = store_open(GetActiveSnapshot());
	foreach(cell, settlement->ended)
	{
		const Ended *ended = lfirst(cell);

		if (line_unpark_first_after(store, &ended->endpoint_id, ended->key, ended->position, settlement->now) ==
			UNPARK_LATER)
			line_leave_note(store, &ended->endpoint_id, ended->key);
		wakeup_endpoint(&ended->endpoint_id, settlement->now);
	}
	store_close(store);
	PopActiveSnapshot();
}

/*
 * record.c
 *		Writing the results of attempts, in batches.
 *
 * While a request was out, a user may have done anything to its delivery:
 *
 * - Cancelled it.  The attempt is logged, and the delivery stays cancelled.  The
 *   answer's body is not kept, since the message may have been expunged.
 * - Erased its tenant.  Nothing is written.
 * - Cancelled and retried it.  The result applies to the new row.
 * - Changed it in a transaction that is still open.  The result waits in
 *   memory, and the rest of the batch goes ahead.
 *
 * The transaction does not wait for the disk.  A crash that loses it repeats
 * those requests, as it does the ones that were in flight.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "limits/outcome.h"
#include "queue/retry.h"
#include "store/calls.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/ordering.h"
#include "worker/delivery/outage.h"
#include "worker/delivery/record.h"
#include "worker/delivery/sweep.h"
#include "worker/delivery/transaction.h"

#define BATCH_SIZE 256
#define BATCH_DELAY_MS 10
#define CONTENTION_RETRY_MS 100

static void write_results(void);

static Transaction recording = {"recording results", write_results};
static uint64 batch_number;
static dlist_head results = DLIST_STATIC_INIT(results);
static int new_results;
static Instant due_at = NEVER;
static Instant saved_at;
static bool saw_failure;

void
record_add(Attempt *attempt)
{
	/* These change what may be sent next, so they are written before anything else is picked. */
	bool urgent = attempt->ordered || attempt->circuit_event != NULL || attempt->exchange.is_gone ||
				  (attempt->planned_wait == NO_RETRY && !outcome_is_success(attempt->exchange.status));

	dlist_push_tail(&results, &attempt->node);
	saw_failure |= !attempt->unbuilt && !outcome_is_success(attempt->exchange.status);
	if (++new_results >= BATCH_SIZE || urgent)
		due_at = AT_ONCE;
	else if (new_results == 1)
		due_at = Min(due_at, clock_after_ms(clock_now(), BATCH_DELAY_MS));
}

Instant
record_due_at(bool idle)
{
	Instant at = idle && new_results > 0 ? AT_ONCE : due_at;

	if (outages_are_unsaved())
		at = Min(at, clock_after_ms(saved_at, CONTENTION_RETRY_MS));
	return Max(at, recording.not_before);
}

void
record_note_failure(void)
{
	saw_failure = true;
}

bool
record_saw_failure(void)
{
	return saw_failure;
}

void
record_forget_failure(void)
{
	saw_failure = false;
}

static Ending
ending_of(const Attempt *attempt)
{
	if (outcome_is_success(attempt->exchange.status))
		return ENDING_SUCCEEDED;
	if (attempt->asked_for)
		return ENDING_NONE;
	return attempt->exchange.is_gone || attempt->planned_wait == NO_RETRY ? ENDING_FAILED : ENDING_NONE;
}

static bool
schedule_retry(Store *store, const Attempt *attempt, Row *delivery)
{
	int64 retry_after = attempt->exchange.retry_after;
	Row *retry =
		attempt->asked_for ?
			retry_row_unspent(store, delivery, attempt->number, attempt->finished_at, retry_after) :
			retry_row(store, delivery, attempt->number, attempt->finished_at, attempt->planned_wait, retry_after);
	TimestampTz retry_at = row_time(retry, QUEUE_DUE_AT);

	if (!store_update(store, TABLE_QUEUE, delivery, retry))
		return false;

	/* A visit finds the new time, or that the endpoint was disabled meanwhile. */
	lane_rewind(attempt->lane, retry_at);
	lane_queue(attempt->lane);
	return true;
}

/* What the batch's own results raised is not in its snapshot, and so is remembered in the lane. */
static void
check_recovery(Store *store, Lane *lane)
{
	if (lane->alerted ||
		(lane->recorded_in != batch_number && store_find(store, ALERTED_BY_ENDPOINT, &lane->id) != NULL))
		CALL_SQL(report_recovery, ARG_UUID(&lane->id));
	lane->alerted = false;
	lane->recorded_in = batch_number;
}

void
record_polled_success(Store *store, Lane *lane)
{
	batch_number++;
	check_recovery(store, lane);
}

/* The caller holds the delivery's row or the endpoint's, either of which keeps an erasure of the tenant waiting. */
static void
log_attempt(Store *store, Attempt *attempt, NullableDatum tenant, Ending ending)
{
	Lane *lane = attempt->lane;
	const HttpExchange *exchange = &attempt->exchange;
	int status = exchange->status;
	const Result result = {.delivery_id = &attempt->delivery_id,
						   .message_id = &attempt->message_id,
						   .endpoint_id = &lane->id,
						   .tenant = tenant,
						   .kind = attempt->kind,
						   .number = attempt->number,
						   .delayed_until = attempt->delayed_until,
						   .started_at = attempt->started_at,
						   .duration = attempt->duration,
						   .success = outcome_is_success(status),
						   .status = status,
						   .is_gone = exchange->is_gone,
						   .cause = exchange->cause,
						   .error = exchange->error,
						   .response = {exchange->response, exchange->response_length}};

	if (attempt->circuit_event != NULL)
		CALL_SQL(report_circuit, ARG_UUID(&lane->id), ARG_TEXT(attempt->circuit_event),
				 ARG_TEXT(outcome_is_unavailable(status) ? exchange->error : NULL));
	history_add_attempt(store, &result, ending);

	lane->alerted |= attempt->circuit_event != NULL || ending == ENDING_FAILED;
	if (outcome_is_success(status) && attempt->circuit_is_closed)
		check_recovery(store, lane);
	if (!attempt->counted)
		outage_count(attempt, ending);
	attempt->counted = true;
}

/* For a delivery that has left the queue meanwhile. */
static bool
record_late(Store *store, Attempt *attempt)
{
	const pg_uuid_t *endpoint_id = &attempt->lane->id;
	NullableDatum held = CALL_SQL(hold_endpoint, ARG_UUID(endpoint_id));
	Row *endpoint = store_find(store, ENDPOINTS_BY_ID, endpoint_id);

	if (held.isnull || endpoint == NULL)
	{
		tracker_forget(endpoint_id);
		return true;
	}
	if (!DatumGetBool(held.value))
		return false;

	free(attempt->exchange.response);
	attempt->exchange.response = NULL;
	log_attempt(store, attempt, row_nullable(endpoint, ENDPOINT_TENANT), ENDING_NONE);
	return true;
}

/* Returns false if a user's open transaction has the delivery locked. */
static bool
record_one(Store *store, Attempt *attempt, TimestampTz now)
{
	Row *delivery = store_find_again(store, QUEUE_BY_ID, &attempt->delivery_id, &attempt->place);
	Ending ending = attempt->unbuilt ? ENDING_FAILED : ending_of(attempt);

	if (delivery == NULL)
		return attempt->unbuilt || record_late(store, attempt);
	if (!(ending == ENDING_NONE ? schedule_retry(store, attempt, delivery) :
								  store_delete(store, TABLE_QUEUE, delivery)))
		return false;

	if (attempt->unbuilt)
		history_add_ending(store, delivery, ending, attempt->exchange.error);
	else
		log_attempt(store, attempt, row_nullable(delivery, QUEUE_TENANT), ending);
	if (ending != ENDING_NONE)
		ordering_release_next(store, attempt->lane, delivery, now);
	return true;
}

static void
write_results(void)
{
	Store *store = store_open(GetActiveSnapshot());
	TimestampTz now = GetCurrentTimestamp();
	dlist_iter iterator;

	batch_number++;
	dlist_foreach(iterator, &results)
	{
		Attempt *attempt = dlist_container(Attempt, node, iterator.cur);

		aside_suspect(&attempt->delivery_id);
		attempt->written = !aside_has(&attempt->delivery_id) && record_one(store, attempt, now);
	}
	aside_suspect(NULL);
	store_close(store);
	outages_save();
}

void
record_results(Instant now)
{
	bool committed = transaction_run(&recording);
	dlist_mutable_iter iterator;

	outages_settle(committed);
	if (!committed)
	{
		/* A purge may have been undone. */
		sweep_suggest();
		due_at = AT_ONCE;
		return;
	}

	dlist_foreach_modify(iterator, &results)
	{
		Attempt *attempt = dlist_container(Attempt, node, iterator.cur);

		if (!attempt->written)
			continue;
		dlist_delete(&attempt->node);
		attempt_destroy(attempt);
	}
	new_results = 0;
	saved_at = now;
	due_at = dlist_is_empty(&results) ? NEVER : clock_after_ms(now, CONTENTION_RETRY_MS);
}

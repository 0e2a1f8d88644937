/*
 * poll.c
 *		vector_poll: choosing and leasing the deliveries that a poller gets.
 *
 * A poll passes over the rows that another transaction has, and waits for no
 * lock.  An empty one writes nothing.  There is no breaker here, since a poller
 * sets its own pace.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "poll/cursor.h"
#include "poll/hand_out.h"
#include "poll/lease.h"
#include "queue/endpoint_limits.h"
#include "queue/line.h"
#include "settings.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"
#include "shmem/wakeup.h"
#include "store/durability.h"

/* A poll ends early once it has this much, or has taken this long.  That includes waiting for a standby. */
#define MAX_POLL_BYTES (INT64CONST(16) * 1024 * 1024)
#define MAX_POLL_MS 1000

PG_FUNCTION_INFO_V1(vector_webhooks_poll);

typedef struct Unbuilt
{
	pg_uuid_t delivery_id;
	char *reason;
} Unbuilt;

typedef struct Poll
{
	Store *store;
	const pg_uuid_t *endpoint_id;
	int rows_left;
	int64 lease;
	Instant until;
	Limits limits;
	Throttle stand_in;
	XLogRecPtr safe_to; /* flushed and confirmed, since the snapshot was taken */
	bool all_is_safe;
	Handout handout;
	List *unbuilt;
} Poll;

/* For the protocol, see line.c. */
static bool
waits_in_line(Poll *poll, Row *delivery)
{
	Row *predecessor = line_predecessor(poll->store, delivery);

	if (predecessor == NULL || store_row_is_changed_by_another(predecessor))
		return predecessor != NULL;
	line_park(poll->store, delivery);
	if (store_row_is_changed_by_another(predecessor))
	{
		line_leave_note(poll->store, poll->endpoint_id, row_datum(delivery, QUEUE_ORDERING_KEY));
		wakeup_endpoint(poll->endpoint_id, DT_NOEND);
	}
	return true;
}

static bool
await_safety(Poll *poll, XLogRecPtr commit)
{
	XLogRecPtr lsn = durable_flush(commit);

	while (!durable_is_confirmed(lsn))
	{
		if (clock_now() >= poll->until)
			return false;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, STANDBY_POLL_MS,
						 WAIT_EVENT_NAMED("VectorPollStandby"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	poll->safe_to = lsn;
	return true;
}

/*
 * A crash must not take the row back, nor bring back its predecessor, whose
 * acknowledgement may not have waited for the disk either.
 */
static bool
is_safe(Poll *poll, Row *delivery)
{
	XLogRecPtr commit;

	if (poll->all_is_safe)
		return true;
	if (!row_is_null(delivery, QUEUE_ORDERING_KEY) || store_row_is_own(delivery))
		return poll->all_is_safe = await_safety(poll, durable_end_of_wal());
	commit = store_row_commit_lsn(delivery);
	return commit < poll->safe_to || await_safety(poll, commit);
}

/* The endpoint's turn is spent only together with its tenant's. */
static bool
take_turn(Poll *poll)
{
	const Limits *limits = &poll->limits;
	Instant now;
	Throttle *throttle;
	RateLimiter limiter;
	bool allowed;

	if (limits->rate == 0 && limits->tenant_rate == 0)
		return true;
	now = clock_now();
	limiter = tracker_read_throttle(poll->endpoint_id, &poll->stand_in).rate;
	if (limits->rate > 0 && !rate_take_saved_turn(&limiter, limits->rate, now))
		return false;
	allowed = limits->tenant_rate == 0 ||
			  tenant_rates_take_saved_turn(tenant_key(row_text(poll->handout.endpoint, ENDPOINT_TENANT)),
										   limits->tenant_rate);

	throttle = tracker_lock_throttle(poll->endpoint_id, &poll->stand_in);
	if (!allowed)
		throttle->tenant_turn = now + (int64) (USECS_PER_SEC / limits->tenant_rate);
	else if (limits->rate > 0)
		allowed = rate_take_saved_turn(&throttle->rate, limits->rate, now);
	tracker_unlock_throttle();
	return allowed;
}

static void
take(Poll *poll, Row *delivery, const Row *message)
{
	Handout *handout = &poll->handout;
	Unbuilt *unbuilt;
	char *reason;

	if (!lease_begin(poll->store, delivery, message, handout->now, poll->lease))
		return;
	wakeup_endpoint(poll->endpoint_id, DT_NOEND);
	handout->delivery = delivery;
	handout->message = message;
	if ((reason = hand_out(handout)) == NULL)
	{
		poll->rows_left--;
		return;
	}
	unbuilt = palloc(sizeof(Unbuilt));
	*unbuilt = (Unbuilt){*row_uuid(delivery, QUEUE_ID), reason};
	poll->unbuilt = lappend(poll->unbuilt, unbuilt);
}

/* Returns whether to go on.  What this transaction has sent is not committed, and so is passed over. */
static bool
consider(Poll *poll, Row *delivery)
{
	Row *message;

	if (store_row_is_contended(delivery) || waits_in_line(poll, delivery))
		return true;
	message = store_find_in_turn(poll->store, MESSAGES_BY_ID, row_uuid(delivery, QUEUE_MESSAGE_ID));
	if (message == NULL || store_row_is_own(message))
		return true;
	if (!is_safe(poll, delivery) || (row_time(delivery, QUEUE_DUE_AT) != DUE_TEST && !take_turn(poll)))
		return false;
	take(poll, delivery, message);
	return true;
}

static void
take_between(Poll *poll, TimestampTz first, TimestampTz last)
{
	Row *delivery;

	STORE_SCAN(poll->store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(poll->endpoint_id)),
			   AT_LEAST(TimestampTzGetDatum(first)), BELOW(TimestampTzGetDatum(last + 1)));
	while (poll->rows_left > 0 && poll->handout.bytes < MAX_POLL_BYTES &&
		   (delivery = store_next(poll->store, QUEUE_BY_DUE)) != NULL && consider(poll, delivery) &&
		   clock_now() < poll->until)
		CHECK_FOR_INTERRUPTS();
}

/* As with requests, a test goes ahead of the rest, and to an endpoint that is paused or disabled too. */
static void
take_deliveries(Poll *poll)
{
	const Row *endpoint = store_find(poll->store, ENDPOINTS_BY_ID, poll->endpoint_id);
	TimestampTz cursor;

	if (endpoint == NULL || !row_fetches(endpoint) || !row_is_null(endpoint, ENDPOINT_DELETED_AT) ||
		row_is_foreign(endpoint, ENDPOINT_MADE_IN))
		return;
	cursor = cursor_advance(poll->endpoint_id, poll->handout.now);
	if (!settings.enabled)
		return;

	poll->handout.endpoint = endpoint;
	poll->limits = endpoint_limits(poll->store, endpoint);
	poll->until = clock_after_ms(clock_now(), MAX_POLL_MS);
	take_between(poll, DUE_TEST, DUE_TEST);
	if (DatumGetBool(row_datum(endpoint, ENDPOINT_ENABLED)) &&
		Max(poll->limits.paused_until, poll->limits.tenant_paused_until) <= clock_now())
		take_between(poll, cursor, poll->handout.now);
}

static void
give_up_unbuilt(const Poll *poll)
{
	Settlement settlement = {.now = poll->handout.now};
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	settlement.store = store_open(GetActiveSnapshot());
	foreach(cell, poll->unbuilt)
	{
		const Unbuilt *unbuilt = lfirst(cell);

		lease_give_up(&settlement, store_find(settlement.store, QUEUE_BY_ID, &unbuilt->delivery_id), unbuilt->reason);
	}
	store_close(settlement.store);
	PopActiveSnapshot();
	lease_finish(&settlement);
}

Datum
vector_webhooks_poll(PG_FUNCTION_ARGS)
{
	Poll poll = {.endpoint_id = PG_GETARG_UUID_P(0),
				 .rows_left = PG_GETARG_INT32(1),
				 .lease = value_microseconds(PG_GETARG_INTERVAL_P(2)),
				 .handout = {fcinfo, .now = GetCurrentTimestamp()}};

	PreventCommandIfReadOnly("vector_poll()");
	shmem_require();
	InitMaterializedSRF(fcinfo, 0);
	if (!store_try_lock())
		PG_RETURN_VOID();

	poll.store = store_open(GetActiveSnapshot());
	take_deliveries(&poll);
	store_close(poll.store);
	if (poll.unbuilt != NIL)
		give_up_unbuilt(&poll);
	PG_RETURN_VOID();
}

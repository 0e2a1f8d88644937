/*
 * pick.c
 *		Choosing the deliveries that go out next.
 *
 * Each visit reads the endpoint afresh and takes only what can start at once.
 * Nothing is fetched ahead, so a pause, a cancel or a new secret applies from
 * the moment it commits.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "store/calls.h"
#include "worker/delivery/admit.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/build.h"
#include "worker/delivery/ordering.h"
#include "worker/delivery/outage.h"
#include "worker/delivery/pick.h"
#include "worker/delivery/polled.h"
#include "worker/delivery/purge.h"
#include "worker/delivery/start.h"
#include "worker/delivery/sweep.h"
#include "worker/delivery/timeshift.h"
#include "worker/delivery/transaction.h"
#include "worker/session.h"

/*
 * Bounds on one round, after which the sockets get their turn.  Receivers that
 * answer quickly thus never have many requests in flight, which libcurl prefers.
 */
#define ROUND_REQUESTS 32
#define ROUND_ROWS 2048

/* What a visit counts for, in rows. */
#define VISIT_COST 8

typedef struct Round
{
	Store *store;
	Instant now;
	TimestampTz time_of_day;
	dlist_head picked;
	Lane *visiting;
	XLogRecPtr flush_to;
	int requests;
	int rows;
} Round;

typedef struct Visit
{
	Round *round;
	Lane *lane;
	const Row *endpoint;
	Limits limits;
	int requests_left;
} Visit;

static void pick(void);

static Transaction picking = {"picking deliveries", pick};

/* Not on the stack, so that it can be undone after an error. */
static Round this_round;

/* A row that may not be taken is passed over; a later sweep comes back to it. */
static bool
may_take(Visit *visit, Row *delivery)
{
	bool may;

	if (aside_has(row_uuid(delivery, QUEUE_ID)) || store_row_is_contended(delivery))
		return false;
	aside_suspect(row_uuid(delivery, QUEUE_ID));
	may = !ordering_holds_back(visit->round->store, delivery);
	aside_suspect(&visit->lane->id);
	return may;
}

static Attempt *
take(Visit *visit, Row *delivery)
{
	Round *round = visit->round;
	Attempt *attempt = attempt_create(visit->lane, delivery);

	dlist_push_tail(&round->picked, &attempt->node);

	/*
	 * The sender may have committed without waiting for the disk.  So did we, and
	 * a crash must not bring a delivery back after its successor has gone out.
	 */
	round->flush_to = Max(round->flush_to, store_row_commit_lsn(delivery));
	if (attempt->ordered)
		round->flush_to = Max(round->flush_to, XactLastCommitEnd);
	round->requests++;
	visit->requests_left--;
	return attempt;
}

/* Whether to go on with the lane.  If not, it gets another turn. */
static bool
may_continue(Visit *visit, TimestampTz first_due_at)
{
	Round *round = visit->round;

	/* A turn must get past the rows that share its first due time, or the next would start at the same place. */
	if (visit->requests_left == 0 || round->requests >= ROUND_REQUESTS ||
		(++round->rows >= ROUND_ROWS && visit->lane->cursor > first_due_at))
	{
		lane_queue(visit->lane);
		return false;
	}
	return lane_has_slot(visit->lane, visit->limits.concurrency, round->now);
}

static void
take_tests(Visit *visit)
{
	Store *store = visit->round->store;
	Lane *lane = visit->lane;
	Row *delivery;

	if (lane->cursor != DUE_TEST || lane->sealed)
		return;

	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), EQUALS(TimestampTzGetDatum(DUE_TEST)));
	while ((delivery = store_next(store, QUEUE_BY_DUE)) != NULL)
	{
		if (attempt_exists(row_uuid(delivery, QUEUE_ID)))
			continue;
		if (!may_continue(visit, DUE_TEST))
			return;
		if (may_take(visit, delivery))
			take(visit, delivery);
	}
	lane->cursor = DUE_TEST + 1;
}

static void
take_due(Visit *visit)
{
	Round *round = visit->round;
	Lane *lane = visit->lane;
	const Limits *limits = &visit->limits;
	TimestampTz from = lane->cursor;
	Admission admitted = admit_by_endpoint(lane, limits, round->now);
	Row *delivery;

	/* Tests that still wait for a slot go first. */
	if (admitted == ADMIT_NONE || from == DUE_TEST)
		return;

	STORE_SCAN(round->store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), AT_LEAST(TimestampTzGetDatum(from)),
			   BELOW(TimestampTzGetDatum(DUE_LEASED)));
	while ((delivery = store_next(round->store, QUEUE_BY_DUE)) != NULL)
	{
		lane->cursor = row_time(delivery, QUEUE_DUE_AT);
		if (lane->cursor > round->time_of_day)
		{
			lane_queue_at(lane, clock_instant_of(lane->cursor));
			timeshift_check(lane, delivery, round->time_of_day);
			return;
		}
		if (attempt_exists(row_uuid(delivery, QUEUE_ID)))
			continue;
		if (!may_continue(visit, from))
			return;
		if (!may_take(visit, delivery))
			continue;
		if (!admit_by_tenant(lane, limits))
			return;

		admit_count(take(visit, delivery), limits, admitted, round->now);
		if ((admitted == ADMIT_PROBE || limits->rate > 0) &&
			(admitted = admit_by_endpoint(lane, limits, round->now)) == ADMIT_NONE)
			return;
	}
	lane->cursor = DT_NOEND;
}

/* The first request to an origin finds no row for it.  Any other endpoint may still arrive by replication. */
static void
add_origin(Round *round, Lane *lane)
{
	Row *delivery = store_find(round->store, QUEUE_BY_DUE, &lane->id);

	if (delivery != NULL && DatumGetBool(CALL_SQL(add_origin, row_nullable(delivery, QUEUE_ID)).value))
		lane_queue_at(lane, round->now);
}

static void
visit_enabled(Visit *visit)
{
	Round *round = visit->round;
	Lane *lane = visit->lane;

	if (lane->outage.expired_at != 0)
	{
		if (!purge_expire(round->store, lane))
			return;
		outage_clear(lane);
		lane_queue(lane);
	}
	else if (lane->purging)
	{
		/* Enabled again in the middle of a purge, whose cursor passed over some rows. */
		lane->purging = false;
		lane_rewind(lane, DUE_TEST);
		lane_queue(lane);
	}
	else if (lane->shift_from != DT_NOEND)
	{
		timeshift_mend(round->store, lane, round->time_of_day);
		lane_queue_at(lane, round->now);
	}
	else if (row_fetches(visit->endpoint))
		polled_visit(round->store, lane, &visit->limits, round->now);
	else if (lane->sealed)
		lane->held = true;
	else
		take_due(visit);
}

static void
visit_lane(Round *round, Lane *lane)
{
	Row *endpoint = store_find(round->store, ENDPOINTS_BY_ID, &lane->id);
	Visit visit = {round, lane, endpoint, .requests_left = lanes_turn_size()};
	bool deleted;

	lane->held = false;
	if (endpoint == NULL)
	{
		add_origin(round, lane);
		return;
	}
	deleted = !row_is_null(endpoint, ENDPOINT_DELETED_AT);
	visit.limits = admit_read_limits(round->store, endpoint);

	/* New keys or a changed endpoint may have mended it. */
	if (lane->sealed)
		lane->sealed =
			lane->sealed_reloads == session_reloads() && ItemPointerEquals(&lane->sealed_place, &endpoint->tts_tid);

	lane_set_tenant(lane, row_text(endpoint, ENDPOINT_TENANT));
	outage_load(round->store, lane, endpoint);

	/* A copy is left as it is, since replication may be writing to it. */
	lane->held = row_is_foreign(endpoint, ENDPOINT_MADE_IN);
	if (lane->held)
		return;

	if (!deleted && !row_fetches(endpoint))
		take_tests(&visit);

	/* One whose URL has changed may have fetched before. */
	if (row_fetches(endpoint) || lane->outage.generation > 0)
		polled_expire_leases(round->store, lane, round->time_of_day);
	lane->read_notes |= row_fetches(endpoint);
	ordering_read_notes(round->store, lane, round->time_of_day);
	if (DatumGetBool(row_datum(endpoint, ENDPOINT_ENABLED)))
		visit_enabled(&visit);
	else
		purge_cancel(round->store, lane, deleted);
	if (deleted && text_equals(row_text(endpoint, ENDPOINT_KIND), span_of("notifier")))
		tracker_forget(&lane->id);
	else if (deleted)
		tracker_retire(&lane->id, lane_tenant_key(lane));
}

static void
pick(void)
{
	static uint64 round_number = 0;
	Round *round = &this_round;
	Lane *lane;

	round_number++;
	round->store = store_open(GetActiveSnapshot());
	round->now = clock_now();
	round->time_of_day = GetCurrentTimestamp();
	while (round->requests < ROUND_REQUESTS && round->rows < ROUND_ROWS && (lane = lanes_next(round->now)) != NULL)
	{
		/* A second visit under the same snapshot would not see what the first one wrote. */
		if (lane->visited_in == round_number)
		{
			lane_queue(lane);
			break;
		}
		lane->visited_in = round_number;
		round->rows += VISIT_COST;
		round->visiting = lane;
		aside_suspect(&lane->id);
		if (!aside_has(&lane->id))
			visit_lane(round, lane);
		round->visiting = NULL;
		lane_release(lane);
	}
	aside_suspect(NULL);
	store_close(round->store);
	build_requests(&round->picked, round_number);
}

/* Cursors have passed rows whose change was undone.  A sweep takes them back. */
static void
undo(Round *round)
{
	if (round->visiting != NULL)
		lane_queue(round->visiting);
	attempts_put_back(&round->picked);
	if (round->rows > 0)
		sweep_request();
}

void
pick_round(void)
{
	this_round = (Round){0};
	dlist_init(&this_round.picked);
	if (transaction_run(&picking))
		start_add(&this_round.picked, this_round.flush_to);
	else
		undo(&this_round);
}

Instant
pick_due_at(void)
{
	return lanes_are_waiting() && !start_is_stalled() ? picking.not_before : NEVER;
}

/*
 * outage.c
 *		Giving up on endpoints that keep failing.
 *
 * The verdict always follows a failed attempt and never a timer, so time in
 * which nothing was tried, under a pause say, cannot by itself disable anything.
 *
 * Nor can saying that the server is fixed.  The deliveries that were there by
 * then do not count against the endpoint, and its time as unreachable starts anew.
 * For an endpoint that fetches, a delivery that waits in vain for a poll is the attempt.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "limits/outcome.h"
#include "queue/retry.h"
#include "settings.h"
#include "store/calls.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/outage.h"
#include "worker/delivery/purge.h"
#include "worker/delivery/timeshift.h"
#include "worker/session.h"

static List *unsaved_lanes;

static void
mark_unsaved(Lane *lane)
{
	MemoryContext caller_context;

	if (lane->outage.unsaved)
		return;
	caller_context = MemoryContextSwitchTo(TopMemoryContext);
	unsaved_lanes = lappend(unsaved_lanes, lane);
	MemoryContextSwitchTo(caller_context);
	lane->outage.unsaved = true;
}

static void
forget_verdict(Outage *outage)
{
	if (outage->disable_reason == NULL)
		return;
	pfree(outage->disable_reason);
	pfree(outage->last_error);
	outage->disable_reason = outage->last_error = NULL;
}

void
outage_load(Store *store, Lane *lane, const Row *endpoint)
{
	Outage *outage = &lane->outage;
	int generation = row_int(endpoint, ENDPOINT_GENERATION);
	bool was_loaded = outage->loaded;
	Row *row;

	outage->asked_at = row_time(endpoint, ENDPOINT_ASKED_AT);
	if (was_loaded && outage->generation == generation)
		return;

	forget_verdict(outage);
	*outage = (Outage){.loaded = true,
					   .may_disable = text_equals(row_text(endpoint, ENDPOINT_KIND), span_of("endpoint")),
					   .unsaved = outage->unsaved,
					   .generation = generation,
					   .failing_since = outage->failing_since,
					   .asked_at = outage->asked_at};
	lane->throttle.breaker = (Breaker){.state = CIRCUIT_CLOSED};

	row = store_find(store, OUTAGES_BY_ENDPOINT, &lane->id);
	if (row != NULL && !was_loaded && !row_is_null(row, OUTAGE_FAILING_SINCE))
		outage->failing_since = row_time(row, OUTAGE_FAILING_SINCE);
	if (row == NULL || row_int(row, OUTAGE_GENERATION) != generation)
		return;
	outage->failure_streak = row_int(row, OUTAGE_FAILURE_STREAK);
	if (!row_is_null(row, OUTAGE_UNAVAILABLE_SINCE))
		outage->unavailable_since = row_time(row, OUTAGE_UNAVAILABLE_SINCE);
}

static const char *
reason_to_disable(const Outage *outage, int gone_status, bool gave_up, bool unreachable)
{
	if (gave_up && gone_status != NO_ANSWER)
		return psprintf("gone: answered HTTP %d", gone_status);
	if (gave_up && settings.disable_after > 0 && outage->failure_streak >= settings.disable_after)
		return psprintf("failure streak: %d deliveries in a row failed", outage->failure_streak);
	return unreachable ? "unreachable: no answer for longer than vector.disable_unreachable_after" : NULL;
}

/* The count starts again after the clock was set, or a jump forward would make a short outage look long. */
static void
count_unavailable(Outage *outage, TimestampTz now)
{
	if (outage->unavailable_since == 0 || outage->unavailable_since < timeshift_steady_since())
		outage->unavailable_since = now;
}

static void
count_failing(Lane *lane, bool success, TimestampTz now)
{
	if (success == (lane->outage.failing_since == 0))
		return;
	lane->outage.failing_since = success ? 0 : now;
	mark_unsaved(lane);
}

static bool
is_unreachable(const Outage *outage, TimestampTz now)
{
	return outage->unavailable_since != 0 && settings.disable_unreachable_after_s > 0 &&
		   now - Max(outage->unavailable_since, outage->asked_at) >=
			   settings.disable_unreachable_after_s * USECS_PER_SEC;
}

/* reason is NULL if there is none. */
static void
decide(Lane *lane, const char *reason, const char *last_error)
{
	Outage *outage = &lane->outage;

	if (reason == NULL || !outage->may_disable || outage->disable_reason != NULL)
		return;
	outage->disable_reason = MemoryContextStrdup(TopMemoryContext, reason);
	outage->last_error = MemoryContextStrdup(TopMemoryContext, last_error);
	mark_unsaved(lane);
}

void
outage_count(const Attempt *attempt, Ending ending)
{
	Lane *lane = attempt->lane;
	Outage *outage = &lane->outage;
	Outage before = *outage;
	int status = attempt->exchange.status;
	bool gave_up = ending == ENDING_FAILED && retry_counts_against_endpoint(&attempt->delivery_id, outage->asked_at);
	bool unreachable;

	if (attempt->kind == KIND_TEST || attempt->generation != outage->generation)
		return;

	if (outcome_is_success(status))
		outage->failure_streak = 0;
	else if (gave_up && outage->failure_streak < PG_INT32_MAX)
		outage->failure_streak++;

	count_failing(lane, outcome_is_success(status), attempt->finished_at);
	if (!outcome_is_unavailable(status))
		outage->unavailable_since = 0;
	else
		count_unavailable(outage, attempt->finished_at);

	if (outage->failure_streak != before.failure_streak || outage->unavailable_since != before.unavailable_since)
		mark_unsaved(lane);

	unreachable = !attempt->early && is_unreachable(outage, attempt->finished_at);
	if (!outage->may_disable && unreachable)
	{
		outage->expired_at = attempt->finished_at;
		lane_queue(lane);
	}
	decide(lane, reason_to_disable(outage, attempt->exchange.is_gone ? status : NO_ANSWER, gave_up, unreachable),
		   attempt->exchange.error);
}

/* The order of the results is not known, so any success ends the streak. */
void
outage_count_polled(Lane *lane, const Polling *polling)
{
	Outage *outage = &lane->outage;
	int streak = polling->successes > 0 ? 0 : (int) Min(outage->failure_streak + polling->given_up, PG_INT32_MAX);

	if (polling->successes > 0 || polling->failures > 0)
		count_failing(lane, polling->successes > 0, GetCurrentTimestamp());
	if (streak == outage->failure_streak)
		return;
	outage->failure_streak = streak;
	mark_unsaved(lane);
	decide(lane, reason_to_disable(outage, NO_ANSWER, true, false), "no poller reported a success");
}

Instant
outage_count_silence(Lane *lane, TimestampTz since)
{
	Outage *outage = &lane->outage;
	TimestampTz before = outage->unavailable_since;

	count_unavailable(outage, Max(since, timeshift_steady_since()));
	if (outage->unavailable_since != before)
		mark_unsaved(lane);
	if (is_unreachable(outage, GetCurrentTimestamp()))
		decide(lane, "unreachable: not polled for longer than vector.disable_unreachable_after", "not polled");
	else if (settings.disable_unreachable_after_s > 0)
		return clock_instant_of(Max(outage->unavailable_since, outage->asked_at) +
								settings.disable_unreachable_after_s * USECS_PER_SEC);
	return NEVER;
}

void
outage_end_silence(Lane *lane)
{
	if (lane->outage.unavailable_since != 0)
		outage_clear(lane);
}

void
outage_clear(Lane *lane)
{
	lane->outage.unavailable_since = lane->outage.expired_at = 0;
	mark_unsaved(lane);
}

bool
outages_are_unsaved(void)
{
	return unsaved_lanes != NIL;
}

/* Returns false if a user has the endpoint locked. */
static bool
disable(Lane *lane)
{
	Outage *outage = &lane->outage;
	Store *store;
	Row *endpoint;

	if (!DatumGetBool(CALL_SQL(disable_failing_endpoint, ARG_UUID(&lane->id), ARG(Int32GetDatum(outage->generation)),
							   ARG_TEXT(outage->disable_reason), ARG_TEXT(outage->last_error))
						  .value))
		return false;

	/* In the same transaction, so that a small backlog is cancelled by the time anyone sees the endpoint disabled. */
	session_refresh_snapshot();
	store = store_open(GetActiveSnapshot());
	endpoint = store_find(store, ENDPOINTS_BY_ID, &lane->id);
	if (endpoint != NULL && !DatumGetBool(row_datum(endpoint, ENDPOINT_ENABLED)))
		purge_cancel(store, lane, false);
	store_close(store);
	return true;
}

static NullableDatum
time_or_null(TimestampTz time)
{
	return (NullableDatum){TimestampTzGetDatum(time), time == 0};
}

static bool
save(Lane *lane)
{
	const Outage *outage = &lane->outage;

	return (outage->disable_reason == NULL || disable(lane)) &&
		   DatumGetBool(CALL_SQL(save_outage, ARG_UUID(&lane->id), ARG(Int32GetDatum(outage->generation)),
								 ARG(Int32GetDatum(outage->failure_streak)), time_or_null(outage->unavailable_since),
								 time_or_null(outage->failing_since))
							.value);
}

void
outages_save(void)
{
	ListCell *cell;

	foreach(cell, unsaved_lanes)
	{
		Lane *lane = lfirst(cell);

		aside_suspect(&lane->id);
		lane->outage.written = !aside_has(&lane->id) && save(lane);
	}
}

void
outages_settle(bool committed)
{
	int kept = 0;
	ListCell *cell;

	foreach(cell, unsaved_lanes)
	{
		Lane *lane = lfirst(cell);

		lane->outage.unsaved = !(committed && lane->outage.written);
		lane->outage.written = false;
		if (lane->outage.unsaved)
			lfirst(list_nth_cell(unsaved_lanes, kept++)) = lane;
		else
		{
			forget_verdict(&lane->outage);
			lane_release(lane);
		}
	}
	if (kept > 0)
		unsaved_lanes = list_truncate(unsaved_lanes, kept);
	else
	{
		list_free(unsaved_lanes);
		unsaved_lanes = NIL;
	}
}

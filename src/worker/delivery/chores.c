/*
 * chores.c
 *		What a delivery worker does besides delivering.
 *
 * What concerns the whole database falls to its first worker.
 */
#include "postgres.h"

#include "access/transam.h"
#include "storage/lwlock.h"

#include "settings.h"
#include "shmem/registry.h"
#include "store/calls.h"
#include "worker/delivery/chores.h"
#include "worker/delivery/record.h"
#include "worker/delivery/sweep.h"
#include "worker/delivery/transaction.h"
#include "worker/delivery/trips.h"

#define COUNTING_INTERVAL_MS 30000

static void check(void);

static Transaction checking = {"routine checks", check};
static Transaction storing_trips = {"storing features' trips", trips_record};
static Instant check_at;
static bool transactions_have_ended; /* since the last check */
static bool trips_pending;
static bool timeshift_pending;

static bool
is_first_worker(void)
{
	return registry_my_job()->index == 0;
}

void
chores_note_trips(void)
{
	trips_pending = is_first_worker();
}

void
chores_note_timeshift(void)
{
	timeshift_pending = is_first_worker();
}

static uint64
transactions_ended(void)
{
	uint64 count;

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	count = TransamVariables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return count;
}

/* A side worker is asked for a little early, and then waits for the exact time itself. */
static void
call_side_workers(bool tasks_may_have_changed)
{
	static TimestampTz next_task_at[NUM_WORKER_KINDS];

	if (tasks_may_have_changed)
		CALL_SQL0(mend_new_tasks);
	for (WorkerKind kind = WORKER_ALERTS; kind < NUM_WORKER_KINDS; kind++)
	{
		if (tasks_may_have_changed)
		{
			NullableDatum next = CALL_SQL(next_task_at, ARG_TEXT(worker_kind_names[kind]));

			next_task_at[kind] = next.isnull ? DT_NOEND : DatumGetTimestampTz(next.value);
		}
		if (settings.enabled &&
			next_task_at[kind] <= TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CHORES_INTERVAL_MS))
			registry_wake_side_worker(kind);
	}
}

static void
plan_counting(void)
{
	static Instant plan_at = NEVER;

	if (clock_now() < plan_at && plan_at != NEVER)
		return;
	if (plan_at != NEVER && settings.enabled)
		CALL_SQL0(plan_counting);
	plan_at = clock_after_ms(clock_now(), COUNTING_INTERVAL_MS);
}

/* Even with nothing to do, this transaction is how an idle worker learns that the extension was dropped. */
static void
check(void)
{
	if (record_saw_failure())
		CALL_SQL0(attempts_failed);
	if (timeshift_pending)
		CALL_SQL0(mend_retried_tasks);
	if (is_first_worker())
	{
		plan_counting();
		call_side_workers(transactions_have_ended || timeshift_pending);
	}
}

static void
run_checks(Instant now)
{
	static uint64 seen_ended = 0;
	uint64 ended = transactions_ended();

	transactions_have_ended = ended != seen_ended;
	if (transactions_have_ended)
		sweep_suggest();
	check_at = clock_after_ms(now, CHORES_INTERVAL_MS);
	if (!transaction_run(&checking))
		return;
	seen_ended = ended;
	timeshift_pending = false;
	record_forget_failure();
}

void
chores_run(Instant now)
{
	if (trips_pending)
		trips_pending = !transaction_run(&storing_trips);
	if (now >= check_at)
		run_checks(now);
}

Instant
chores_due_at(void)
{
	return trips_pending ? Min(storing_trips.not_before, check_at) : check_at;
}

void
chores_finish(void)
{
	storing_trips.not_before = AT_ONCE;
	if (is_first_worker())
		transaction_run(&storing_trips);
}

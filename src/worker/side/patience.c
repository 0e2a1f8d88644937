/*
 * patience.c
 *		Running a task, unless it waits for a lock while others wait for the worker.
 *
 * A timer looks at what the process waits for.  If it has been a lock for too long, it cancels the task.  Its whole
 * transaction is then undone, whatever caught the cancel, and it runs again later as if it had never begun.
 *
 * lock_timeout would not do: a user's function takes its error for one of its own in WHEN OTHERS, and commits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/clock.h"
#include "shmem/registry.h"
#include "store/calls.h"
#include "worker/session.h"
#include "worker/side/patience.h"

#define TICK_MS 10
#define WAIT_CLASS_MASK 0xFF000000U

/*
 * The long wait gets a task its turn at a busy row.  Once it was in vain, the lock may be one that many tasks need,
 * and for a while each gets only the short one.
 */
#define LONG_WAIT_TICKS 20
#define SHORT_WAIT_TICKS 1
#define SHORT_WAITS_FOR_MS 2000

static TimeoutId timer = MAX_TIMEOUTS;
static const volatile bool *wanted;
static volatile sig_atomic_t is_contended;
static volatile sig_atomic_t ticks_allowed;
static volatile sig_atomic_t ticks_waited;
static volatile sig_atomic_t gave_way;

static void
handle_tick(void)
{
	ticks_waited = (*my_wait_event_info & WAIT_CLASS_MASK) == PG_WAIT_LOCK ? ticks_waited + 1 : 0;
	if (ticks_waited >= ticks_allowed && !proc_exit_inprogress && (is_contended || *wanted))
	{
		gave_way = true;
		QueryCancelPending = true;
		InterruptPending = true;
		SetLatch(MyLatch);
	}
}

static void
start_timer(bool contended, int ticks)
{
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, handle_tick);
	wanted = registry_wanted_flag();
	is_contended = contended;
	ticks_allowed = ticks;
	ticks_waited = 0;
	gave_way = false;
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS), TICK_MS);
}

static void
run_timed(const pg_uuid_t *task_id)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		CALL_SQL(run_task, ARG_UUID(task_id));
		disable_timeout(timer, false);
	}
	PG_CATCH();
	{
		disable_timeout(timer, false);
		if (!gave_way)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
}

void
patience_run_task(const pg_uuid_t *task_id, bool contended)
{
	static Instant long_wait_at = AT_ONCE;
	bool waits_long = clock_now() >= long_wait_at;

	if (!session_begin("running a task"))
		return;
	start_timer(contended, waits_long ? LONG_WAIT_TICKS : SHORT_WAIT_TICKS);
	run_timed(task_id);
	if (gave_way)
	{
		QueryCancelPending = false;
		session_abort();
		if (waits_long)
			long_wait_at = clock_after_ms(clock_now(), SHORT_WAITS_FOR_MS);
		if (!session_begin("putting off a task"))
			return;
		CALL_SQL(put_off_task, ARG_UUID(task_id));
	}
	session_commit();
}

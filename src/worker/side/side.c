/*
 * side.c
 *		The side workers, which run the tasks of sql/extension/tasks.
 *
 * They start on demand and leave when idle, to give their slot back.  For a
 * task that is due later, the first delivery worker asks for them again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "base/clock.h"
#include "settings.h"
#include "store/calls.h"
#include "worker/durable.h"
#include "worker/session.h"
#include "worker/side/mail.h"

#define LINGER_MS 5000
#define MAX_WAIT_MS 500

/* How soon to look again at a task or a table that someone has locked. */
#define BUSY_WAIT_MS 50

#define START_OVER_MS 500

PGDLLEXPORT void vector_webhooks_side_main(Datum unused);

/*
 * While an old snapshot is open, the index keeps every finished task.  So a claim goes on from the last one, and starts
 * over only when it finds nothing, or now and then for tasks that committed late or were locked.
 */
static bool
claim_next(WorkerKind kind, pg_uuid_t *task_id)
{
	static TimestampTz since = DT_NOBEGIN;
	static Instant start_over_at = AT_ONCE;
	NullableDatum task = ARG_NULL;

	if (clock_now() < start_over_at)
		task = CALL_SQL(claim_task, ARG_TEXT(worker_kind_names[kind]), ARG(TimestampTzGetDatum(since)));
	if (task.isnull)
	{
		task = CALL_SQL(claim_task, ARG_TEXT(worker_kind_names[kind]), ARG(TimestampTzGetDatum(DT_NOBEGIN)));
		start_over_at = task.isnull ? AT_ONCE : clock_after_ms(clock_now(), START_OVER_MS);
	}
	if (task.isnull)
		return false;

	*task_id = *DatumGetUUIDP(calls_field(task.value, "id", UUIDOID).value);
	since = DatumGetTimestampTz(calls_field(task.value, "due_at", TIMESTAMPTZOID).value);
	return true;
}

/* Returns whether it took a task.  If not, *next_at is when to try again. */
static bool
claim(WorkerKind kind, pg_uuid_t *task_id, Instant *next_at)
{
	bool claimed;

	*next_at = AT_ONCE;
	if (!session_begin("claiming a task"))
		return false;

	claimed = claim_next(kind, task_id);
	if (!claimed)
	{
		NullableDatum next = CALL_SQL(next_task_at, ARG_TEXT(worker_kind_names[kind]));

		*next_at = next.isnull ? NEVER : clock_instant_of(DatumGetTimestampTz(next.value));
	}
	session_commit();
	return claimed;
}

static void
perform(WorkerKind kind, pg_uuid_t *task_id)
{
	if (kind == WORKER_MAIL)
	{
		if (durable_await() && settings.enabled)
			mail_perform(task_id);
	}
	else if (session_begin("running a task"))
	{
		CALL_SQL(run_task, ARG_UUID(task_id));
		session_commit();
	}
}

static void
run_tasks(void)
{
	WorkerKind kind = registry_my_job()->kind;
	MemoryContext task_context = AllocSetContextCreate(TopMemoryContext, "vector task", ALLOCSET_DEFAULT_SIZES);
	Instant busy_at = clock_now();

	MemoryContextSwitchTo(task_context);
	while (!session_should_stop() && settings.enabled)
	{
		Instant now = clock_now();
		Instant next_at;
		pg_uuid_t task_id;

		MemoryContextReset(task_context);

		/* Before looking, so that a request made afterwards stays for our successor. */
		registry_take_wanted();
		if (claim(kind, &task_id, &next_at))
		{
			registry_heartbeat(1, 0, false);
			perform(kind, &task_id);
			busy_at = clock_now();
			continue;
		}

		registry_heartbeat(0, 0, false);
		if (now >= clock_after_ms(busy_at, LINGER_MS))
			break;
		session_wait(PGINVALID_SOCKET, next_at <= now ? BUSY_WAIT_MS : clock_ms_until(now, next_at, MAX_WAIT_MS));
	}
}

void
vector_webhooks_side_main(Datum unused)
{
	session_run(run_tasks);
}

/*
 * side.c
 *		The side workers, which run the tasks of sql/extension/tasks.
 *
 * They start on demand and leave when idle, to give their slot back.  For a
 * task that is due later, the first delivery worker asks for them again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/clock.h"
#include "settings.h"
#include "store/calls.h"
#include "worker/session.h"
#include "worker/side/lines.h"
#include "worker/side/mail.h"
#include "worker/side/patience.h"

#define LINGER_MS 5000
#define MAX_WAIT_MS 500

/* How soon to look again at a task or a table that someone has locked. */
#define BUSY_WAIT_MS 50

PGDLLEXPORT void vector_webhooks_side_main(Datum unused);

/* Returns whether it took a task.  If not, *next_at is when to try again. */
static bool
claim(WorkerKind kind, pg_uuid_t *task_id, Instant *next_at)
{
	bool claimed;

	*next_at = AT_ONCE;
	if (!session_begin("claiming a task"))
		return false;

	claimed = lines_claim(worker_kind_names[kind], task_id);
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
	if (kind != WORKER_MAIL)
		patience_run_task(task_id, lines_are_contended());
	else if (session_await_durable() && settings.enabled)
		mail_perform(task_id);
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
		if (*registry_wanted_flag())
		{
			registry_take_wanted();
			lines_expect_more();
		}
		if (claim(kind, &task_id, &next_at))
		{
			registry_heartbeat(1, 0, false);
			perform(kind, &task_id);
			busy_at = clock_now();
			lines_charge(busy_at - now);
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

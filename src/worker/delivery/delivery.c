/*
 * delivery.c
 *		The delivery worker's main loop.
 *
 * Each piece of work that needs the database is a short transaction of its own.  None is
 * open while the worker waits, and none waits for a lock that users can hold.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "settings.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/busy.h"
#include "worker/delivery/chores.h"
#include "worker/delivery/notices.h"
#include "worker/delivery/pick.h"
#include "worker/delivery/record.h"
#include "worker/delivery/start.h"
#include "worker/delivery/sweep.h"
#include "worker/delivery/timeshift.h"
#include "worker/delivery/transaction.h"
#include "worker/http/poller.h"
#include "worker/launcher/launcher.h"
#include "worker/session.h"
#include "worker/tracing/export.h"

/* DROP DATABASE waits five seconds for us, and may have done so for one already. */
#define CLAIMED_GRACE_MS 2000

/* So that a request that runs into its timeout during shutdown is still recorded. */
#define RECORD_GRACE_MS 500

PGDLLEXPORT void vector_webhooks_delivery_main(Datum unused);

static Instant current; /* as last read */

static void
follow_settings(void)
{
	static int reloads = -1;

	if (reloads == session_reloads())
		return;
	reloads = session_reloads();
	lanes_set_capacity(http_configure());

	/* Any lane may have been waiting for the old value of a limit, or for a key. */
	aside_reloaded();
	sweep_request();
}

/* The sweep gives every lane a turn, which also sets the timers for due times and pauses anew. */
static void
follow_time_of_day(void)
{
	if (!timeshift_noticed())
		return;
	sweep_request_for_timeshift();
	chores_note_timeshift();
}

/* Before the snapshot is taken: what a wake announces is visible only from then on. */
static void
take_wakes(void)
{
	static Wake wakes[WAKES_PER_WORKER];
	bool lost_some = false;
	bool trips = false;
	int count = registry_take_wakes(wakes, &lost_some, &trips);

	/* Switching on again is a reload, and so brings a sweep. */
	for (int i = 0; i < count && settings.enabled; i++)
		lane_wake(&wakes[i].endpoint_id, wakes[i].due_at, wakes[i].due_at == DT_NOEND);
	if (lost_some)
		sweep_request();
	if (trips)
		chores_note_trips();
}

static void
follow_pardons(void)
{
	if (current < aside_pardon_at())
		return;
	aside_pardon();
	sweep_request();
}

static void
find_work(void)
{
	if (current >= sweep_due_at())
		sweep_step();
	lanes_run_timers(current);
	if (current >= pick_due_at())
		pick_round();
}

static void
collect_results(bool sending)
{
	Attempt *attempt;

	http_advance();
	while ((attempt = attempt_next_finished()) != NULL)
		record_add(attempt);

	current = clock_now();
	if (current >= record_due_at(lanes_slots()->used == 0 && !(sending && pick_due_at() <= current)))
		record_results(current);
}

static void
wait_for_work(bool sending)
{
	Instant until = Min(Min(chores_due_at(), record_due_at(false)), Min(start_due_at(current), aside_pardon_at()));
	Instant idle_from;

	if (sending)
		until = Min(Min(until, pick_due_at()), Min(lanes_next_timer(), sweep_due_at()));
	until = Min(until, http_deadline());
	if (until <= current)
	{
		busy_note_round(current, 0);
		return;
	}
	idle_from = clock_now();
	session_wait(poller_descriptor(), clock_ms_until(current, until, CHORES_INTERVAL_MS));
	current = clock_now();
	busy_note_round(current, current - idle_from);
}

/* Returns the time by which to be gone. */
static Instant
stop_deadline(Instant deadline)
{
	int grace_ms =
		launcher_database_is_claimed(MyDatabaseId) ? CLAIMED_GRACE_MS : settings.request_timeout_ms + RECORD_GRACE_MS;

	return Min(deadline, clock_after_ms(current, grace_ms));
}

static void
deliver(void)
{
	Instant stop_at = NEVER;

	http_init();
	lanes_init();
	attempts_init();
	transactions_init();
	notices_init();

	for (;;)
	{
		bool stopping = session_should_stop();
		bool sending = settings.enabled && !stopping;

		current = clock_now();
		follow_settings();
		follow_time_of_day();
		follow_pardons();
		take_wakes();
		if (stopping)
			stop_at = stop_deadline(stop_at);

		if (sending)
			find_work();
		else
			start_put_back_all();
		start_confirmed(current);
		collect_results(sending);
		export_run(current, stopping && !attempts_exist());
		chores_run(current);
		registry_heartbeat(lanes_slots()->used, lanes_slots()->capacity, stopping);

		if (stopping && ((!attempts_exist() && !export_is_finishing(current)) || current >= stop_at))
			break;
		wait_for_work(sending);
	}
	chores_finish();
}

void
vector_webhooks_delivery_main(Datum unused)
{
	session_run(deliver);
}

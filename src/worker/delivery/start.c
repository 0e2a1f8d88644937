/*
 * start.c
 *		Starting the requests that are ready, once nothing can take their deliveries back.
 *
 * With a synchronous standby a request waits here for one round trip, while the
 * loop goes on.  If the standby is away the requests are put back in the queue's
 * care, since their signatures would age and a cancel could not reach them.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/registry.h"
#include "store/durability.h"
#include "worker/delivery/attempt.h"
#include "worker/delivery/start.h"

/* Patience doubles while it runs out, so that a standby that always lags slows deliveries and does not stop them. */
#define MIN_PATIENCE_MS 1000
#define MAX_PATIENCE_MS 64000

static dlist_head waiting = DLIST_STATIC_INIT(waiting);
static XLogRecPtr stalled_on; /* or invalid */
static int patience_ms = MIN_PATIENCE_MS;

void
start_add(dlist_head *ready, XLogRecPtr commit)
{
	XLogRecPtr lsn;
	Instant now;

	if (dlist_is_empty(ready))
		return;
	lsn = durable_flush(commit);
	now = clock_now();
	while (!dlist_is_empty(ready))
	{
		Attempt *attempt = dlist_container(Attempt, node, dlist_pop_head_node(ready));

		attempt->needed_lsn = lsn;
		attempt->waiting_since = now;
		dlist_push_tail(&waiting, &attempt->node);
	}
}

static void
set_stalled_on(XLogRecPtr lsn)
{
	stalled_on = lsn;
	registry_report_awaited(lsn);
}

void
start_put_back_all(void)
{
	attempts_put_back(&waiting);
}

static void
wait_or_stall(const Attempt *first, Instant now)
{
	if (now < clock_after_ms(first->waiting_since, patience_ms))
		return;
	patience_ms = Min(2 * patience_ms, MAX_PATIENCE_MS);
	set_stalled_on(first->needed_lsn);
	start_put_back_all();
}

void
start_confirmed(Instant now)
{
	static XLogRecPtr confirmed = InvalidXLogRecPtr;

	/* Requests that start together share a time, and so one deduplicated entry in the history's index. */
	TimestampTz time_of_day = GetCurrentTimestamp();

	if (start_is_stalled() && durable_is_confirmed(stalled_on))
		set_stalled_on(InvalidXLogRecPtr);

	while (!dlist_is_empty(&waiting))
	{
		Attempt *attempt = dlist_head_element(Attempt, node, &waiting);

		if (attempt->needed_lsn > confirmed && !durable_is_confirmed(attempt->needed_lsn))
		{
			wait_or_stall(attempt, now);
			return;
		}
		confirmed = attempt->needed_lsn;
		if (now < clock_after_ms(attempt->waiting_since, MIN_PATIENCE_MS / 2))
			patience_ms = MIN_PATIENCE_MS;
		dlist_delete(&attempt->node);
		attempt_start(attempt, time_of_day);
	}
}

Instant
start_due_at(Instant now)
{
	if (start_is_stalled())
		return clock_after_ms(now, STANDBY_AWAY_POLL_MS);
	return dlist_is_empty(&waiting) ? NEVER : clock_after_ms(now, STANDBY_POLL_MS);
}

bool
start_is_stalled(void)
{
	return !XLogRecPtrIsInvalid(stalled_on);
}

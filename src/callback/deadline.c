/*
 * deadline.c
 *		Holding a user's function to vector.function_timeout.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "callback/deadline.h"
#include "settings.h"

/* How long a function that caught the cancel has left before the process ends. */
#define CANCEL_GRACE_MS 1000

static TimeoutId deadline = MAX_TIMEOUTS;
static volatile sig_atomic_t timed_out;

/* The first time this fires it cancels the function; the second time it ends the process. */
static void
handle_deadline(void)
{
	if (timed_out)
		ProcDiePending = true;
	else
		QueryCancelPending = true;
	timed_out = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

void
deadline_start(void)
{
	if (deadline == MAX_TIMEOUTS)
		deadline = RegisterTimeout(USER_TIMEOUT, handle_deadline);
	timed_out = false;
	if (settings.function_timeout_ms > 0)
		enable_timeout_every(deadline, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), settings.function_timeout_ms),
							 CANCEL_GRACE_MS);
}

bool
deadline_stop(void)
{
	disable_timeout(deadline, false);
	if (timed_out)
		QueryCancelPending = false;
	return timed_out;
}

/*
 * busy.c
 *		The share of its time in which the worker is not waiting for something to do.
 *
 * It goes by the clock and not by CPU time: a worker that waits for the disk or
 * for a core has no more to give either.
 */
#include "postgres.h"

#include <math.h>

#include "shmem/registry.h"
#include "worker/delivery/busy.h"

#define REPORT_INTERVAL_US (0.5 * USECS_PER_SEC)

/* What happened this long ago has 1/e of its weight left. */
#define MEMORY_US (30.0 * USECS_PER_SEC)

/* Starting up is all work, and says nothing. */
#define LEAST_OBSERVED_US (2.0 * USECS_PER_SEC)

void
busy_note_round(Instant now, int64 waited)
{
	static Instant since;
	static int64 waited_since;
	static double observed;
	static double worked;
	double elapsed = (double) (now - since);
	double kept;

	if (since == 0)
	{
		since = now;
		return;
	}
	waited_since += waited;
	if (elapsed < REPORT_INTERVAL_US)
		return;

	kept = exp(-elapsed / MEMORY_US);
	observed = observed * kept + elapsed;
	worked = worked * kept + elapsed - (double) waited_since;
	since = now;
	waited_since = 0;
	if (observed >= LEAST_OBSERVED_US)
		registry_report_busy(worked / observed);
}

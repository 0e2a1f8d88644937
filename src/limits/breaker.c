/*
 * breaker.c
 *		The circuit breaker.
 */
#include "c.h"

#include "limits/breaker.h"

/*
 * The caller, not the state, says whether a probe is in flight: a worker can
 * die with the circuit half-open, and its successor must then send another.
 */
Admission
breaker_admit(const Breaker *breaker, const BreakerLimits *limits, bool probe_in_flight, int64 now)
{
	if (breaker->state == CIRCUIT_CLOSED || limits->threshold == 0)
		return ADMIT_ALL;
	return probe_in_flight || now < breaker->retry_at ? ADMIT_NONE : ADMIT_PROBE;
}

void
breaker_start_probe(Breaker *breaker)
{
	if (breaker->state == CIRCUIT_OPEN)
		breaker->state = CIRCUIT_HALF_OPEN;
}

static void
open_for(Breaker *breaker, int64 cooldown, const BreakerLimits *limits, int64 now)
{
	breaker->state = CIRCUIT_OPEN;
	breaker->cooldown = Min(cooldown, limits->max_cooldown);
	breaker->retry_at = now + breaker->cooldown;
}

bool
breaker_record(Breaker *breaker, const BreakerLimits *limits, bool unavailable, bool probe, int64 now)
{
	CircuitState before = breaker->state;

	/* Requests that were in flight when the circuit opened have nothing new to say. */
	if (before != CIRCUIT_CLOSED && !probe && limits->threshold > 0)
		return false;

	if (!unavailable || limits->threshold == 0)
		*breaker = (Breaker){.state = CIRCUIT_CLOSED, .held_until = breaker->held_until};
	else
	{
		breaker->failures++;
		if (before != CIRCUIT_CLOSED)
			open_for(breaker, breaker->cooldown * 2, limits, now);
		else if (breaker->failures >= limits->threshold)
			open_for(breaker, Max(breaker->cooldown, limits->cooldown), limits, now);
	}
	return breaker->state != before;
}

void
breaker_close(Breaker *breaker, bool on_trial)
{
	*breaker = (Breaker){.state = CIRCUIT_CLOSED,
						 .failures = on_trial ? breaker->failures : 0,
						 .cooldown = on_trial ? breaker->cooldown : 0};
}

void
breaker_hold(Breaker *breaker, const BreakerLimits *limits, int64 retry_after, int64 now)
{
	if (retry_after > 0)
		breaker->held_until = Max(breaker->held_until, now + Min(retry_after, limits->max_cooldown));
}

const char *
breaker_state_name(CircuitState state)
{
	static const char *const names[] = {"closed", "open", "half-open"};

	return names[state];
}

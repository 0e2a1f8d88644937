/*
 * hold.c
 *		Why an endpoint may not have a request now.
 */
#include "c.h"

#include "limits/hold.h"

Hold
hold_find(const Limits *limits, const Throttle *throttle, bool probe_in_flight, int64 now, int64 patience)
{
	const Breaker *breaker = &throttle->breaker;
	int64 turn = limits->rate > 0 ? rate_next_turn(&throttle->rate, limits->rate) : 0;

	if (limits->paused_until > now)
		return (Hold){"paused", limits->paused_until, true};
	if (limits->tenant_paused_until > now)
		return (Hold){"tenant_paused", limits->tenant_paused_until, true};
	if (breaker_admit(breaker, &limits->breaker, probe_in_flight, now) == ADMIT_NONE)
		return (Hold){"circuit_open", probe_in_flight ? 0 : breaker->retry_at};
	if (breaker->held_until > now)
		return (Hold){"retry_after", breaker->held_until};
	if (turn > now - patience)
		return (Hold){"rate_limit", turn};
	if (limits->tenant_rate > 0 && throttle->tenant_turn > now - patience)
		return (Hold){"tenant_rate_limit", throttle->tenant_turn};
	return (Hold){0};
}

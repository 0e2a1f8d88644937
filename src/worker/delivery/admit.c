/*
 * admit.c
 *		Whether an endpoint, and its tenant, may have another request now.
 */
#include "postgres.h"

#include "queue/endpoint_limits.h"
#include "shmem/tenant_rates.h"
#include "store/calls.h"
#include "worker/delivery/admit.h"

Limits
admit_read_limits(Store *store, const Row *endpoint)
{
	Limits limits = endpoint_limits(store, endpoint);

	limits.breaker = attempts_breaker_limits();
	return limits;
}

Admission
admit_by_endpoint(Lane *lane, const Limits *limits, Instant now)
{
	Throttle throttle = tracker_read_throttle(&lane->id, &lane->throttle);
	Hold hold;

	/* The tenant's limiter is asked afresh, since its limit may have changed. */
	throttle.tenant_turn = 0;
	hold = hold_find(limits, &throttle, lane->probing, now, 0);
	if (hold.reason == NULL)
		return breaker_admit(&throttle.breaker, &limits->breaker, lane->probing, now);
	lane->held = hold.is_pause;
	if (hold.until != 0)
		lane_queue_at(lane, hold.until);
	return ADMIT_NONE;
}

bool
admit_by_tenant(Lane *lane, const Limits *limits)
{
	Instant ask_at;
	Instant turn;

	if (limits->tenant_rate == 0)
		return true;
	ask_at = tenant_rates_take_turn(lane_tenant_key(lane), limits->tenant_rate, &lane->ticket);
	if (ask_at != AT_ONCE)
		lane_queue_at(lane, ask_at);
	turn = Max(ask_at, clock_now());
	tracker_lock_throttle(&lane->id, &lane->throttle)->tenant_turn = turn;
	tracker_unlock_throttle();
	return ask_at == AT_ONCE;
}

void
admit_count(Attempt *attempt, const Limits *limits, Admission admitted, Instant now)
{
	Lane *lane = attempt->lane;
	Throttle *throttle;

	if (admitted == ADMIT_ALL && limits->rate == 0)
		return;

	throttle = tracker_lock_throttle(&lane->id, &lane->throttle);
	if (limits->rate > 0)
	{
		/* The timer also keeps the lane, and so the limiter if shared memory is full. */
		rate_take_turn(&throttle->rate, limits->rate, now);
		lane_queue_at(lane, rate_next_turn(&throttle->rate, limits->rate));
	}
	if (admitted == ADMIT_PROBE)
		breaker_start_probe(&throttle->breaker);
	tracker_unlock_throttle();

	if (admitted == ADMIT_PROBE)
	{
		attempt->probe = lane->probing = true;
		CALL_SQL(report_probe, ARG_UUID(&lane->id));
	}
}

/*
 * hold.h
 *		Why an endpoint may not have a request now.  The worker obeys the answer, and held_reason shows it.
 *
 * Times are in microseconds, on any one clock.
 */
#ifndef VECTOR_HOLD_H
#define VECTOR_HOLD_H

#include "limits/breaker.h"
#include "limits/rate.h"

/* What an endpoint's requests so far mean for its next. */
typedef struct Throttle
{
	Breaker breaker;
	RateLimiter rate;
	int64 tenant_turn; /* the last that its tenant's limiter gave or promised it */
} Throttle;

/* What users have set.  Rates are in requests a second, and 0 for no limit. */
typedef struct Limits
{
	int64 paused_until;
	int64 tenant_paused_until;
	double rate;
	double tenant_rate;
	BreakerLimits breaker;
	int concurrency;
} Limits;

typedef struct Hold
{
	const char *reason; /* NULL if nothing holds it */
	int64 until;		/* 0 if only an answer can end it */
	bool is_pause;
} Hold;

/* A turn that came less than patience ago still counts as awaited. */
extern Hold hold_find(const Limits *limits, const Throttle *throttle, bool probe_in_flight, int64 now, int64 patience);

#endif

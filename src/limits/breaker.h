/*
 * breaker.h
 *		The circuit breaker.  Times are in microseconds.
 */
#ifndef VECTOR_BREAKER_H
#define VECTOR_BREAKER_H

typedef enum CircuitState
{
	CIRCUIT_CLOSED,
	CIRCUIT_OPEN,
	CIRCUIT_HALF_OPEN
} CircuitState;

/* All zeroes is a closed breaker. */
typedef struct Breaker
{
	CircuitState state;
	int failures; /* unavailable answers in a row */
	int64 cooldown;
	int64 retry_at;
	int64 held_until; /* at the receiver's request, in any state */
} Breaker;

typedef struct BreakerLimits
{
	int threshold; /* 0: never open */
	int64 cooldown;
	int64 max_cooldown;
} BreakerLimits;

typedef enum Admission
{
	ADMIT_ALL,
	ADMIT_PROBE,
	ADMIT_NONE
} Admission;

extern Admission breaker_admit(const Breaker *breaker, const BreakerLimits *limits, bool probe_in_flight, int64 now);
extern void breaker_start_probe(Breaker *breaker);

/* Count an answer.  Returns whether the state changed. */
extern bool breaker_record(Breaker *breaker, const BreakerLimits *limits, bool unavailable, bool probe, int64 now);

/* By hand, which also ends a Retry-After.  On trial, one more failure leaves it as it was. */
extern void breaker_close(Breaker *breaker, bool on_trial);

/* Obey a Retry-After for the whole endpoint, but for no longer than the longest cooldown. */
extern void breaker_hold(Breaker *breaker, const BreakerLimits *limits, int64 retry_after, int64 now);

extern const char *breaker_state_name(CircuitState state);

#endif

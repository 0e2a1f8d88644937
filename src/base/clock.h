/*
 * clock.h
 *		The clock for waiting, which nobody can set.
 *
 * What is stored or shown is a time of day, a TimestampTz.  Whatever a process
 * waits for is an Instant.  All processes of a server read the same one.
 */
#ifndef VECTOR_CLOCK_H
#define VECTOR_CLOCK_H

#include <time.h>

#include "utils/timestamp.h"

/* Microseconds since some time before the server started. */
typedef int64 Instant;

#define AT_ONCE 0
#define NEVER PG_INT64_MAX

static inline Instant
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * USECS_PER_SEC + now.tv_nsec / 1000;
}

static inline Instant
clock_after_ms(Instant from, int64 milliseconds)
{
	return from + milliseconds * 1000;
}

/* For a timeout: rounded up, and from 0 to limit_ms. */
static inline long
clock_ms_until(Instant now, Instant until, long limit_ms)
{
	return until <= now ? 0 : (long) Min((until - now - 1) / 1000 + 1, limit_ms);
}

/* These hold until the time of day is next set. */
static inline Instant
clock_instant_of(TimestampTz time)
{
	TimestampTz now = GetCurrentTimestamp();

	if (time <= now)
		return AT_ONCE;
	return time == DT_NOEND ? NEVER : clock_now() + (time - now);
}

static inline TimestampTz
clock_time_of(Instant instant)
{
	return GetCurrentTimestamp() + (instant - clock_now());
}

#endif

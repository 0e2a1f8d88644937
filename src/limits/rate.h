/*
 * rate.h
 *		Rate limits.  Times are in microseconds.
 */
#ifndef VECTOR_RATE_H
#define VECTOR_RATE_H

/*
 * Requests are spaced evenly, but one that is late by up to this much does not
 * delay the next, or timer resolution would cap the rate.  So any span of t
 * seconds holds at most 1 + rate * (t + RATE_SLACK) requests.
 */
#define RATE_SLACK 10000

/* All zeroes is a limiter that was never used. */
typedef struct RateLimiter
{
	int64 last_turn;
	double remainder; /* the fraction of a microsecond that last_turn lacks */
} RateLimiter;

/* When the next request may start. */
extern int64 rate_next_turn(const RateLimiter *limiter, double per_second);

/* Count a request that starts now. */
extern void rate_take_turn(RateLimiter *limiter, double per_second, int64 now);

/* For a poller, which takes many at once: count one if there is a turn for it.  Unused turns keep for a second. */
extern bool rate_take_saved_turn(RateLimiter *limiter, double per_second, int64 now);

/*
 * A limit that several endpoints share.  Each draws a ticket for a turn of its
 * own, so they take turns wherever they run; the limiter keeps the limit when
 * some come late.  All zeroes is a new SharedRate, or no RateTicket.
 */
typedef struct SharedRate
{
	RateLimiter limiter;
	RateLimiter tickets;
	double per_second; /* that the tickets were given out for */
} SharedRate;

typedef struct RateTicket
{
	int64 turn;
	double per_second; /* 0: there is no ticket */
} RateTicket;

/* Count a request that starts now and return 0, or else return when to ask again with the same ticket. */
extern int64 rate_share_turn(SharedRate *shared, double per_second, RateTicket *ticket, int64 now);

/* rate_take_saved_turn() of a shared limit.  A poller cannot wait with a ticket, so it goes ahead of those who do. */
extern bool rate_share_saved_turn(SharedRate *shared, double per_second, int64 now);

/* Whether it can be forgotten, because a new one would behave the same. */
extern bool rate_is_idle(const SharedRate *shared, int64 now);

#endif

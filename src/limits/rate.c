/*
 * rate.c
 *		Rate limits.
 *
 * The state is the last turn and not the next, so that a new limit applies at once.
 */
#include "c.h"

#include <math.h>

#include "limits/rate.h"

#define SAVED_US 1000000

/* The microseconds from last_turn to the next turn. */
static double
gap(const RateLimiter *limiter, double per_second)
{
	return limiter->remainder + 1000000.0 / per_second;
}

int64
rate_next_turn(const RateLimiter *limiter, double per_second)
{
	return limiter->last_turn == 0 ? 0 : limiter->last_turn + (int64) ceil(gap(limiter, per_second));
}

static void
advance(RateLimiter *limiter, double per_second)
{
	double whole;

	limiter->remainder = modf(gap(limiter, per_second), &whole);
	limiter->last_turn += (int64) whole;
}

void
rate_take_turn(RateLimiter *limiter, double per_second, int64 now)
{
	if (rate_next_turn(limiter, per_second) < now - RATE_SLACK)
		*limiter = (RateLimiter){.last_turn = now};
	else
		advance(limiter, per_second);
}

bool
rate_take_saved_turn(RateLimiter *limiter, double per_second, int64 now)
{
	int64 saved_from = Min(now, now - SAVED_US + (int64) (1000000.0 / per_second));
	int64 turn = rate_next_turn(limiter, per_second);

	if (turn > now)
		return false;
	if (turn < saved_from)
		*limiter = (RateLimiter){.last_turn = saved_from};
	else
		advance(limiter, per_second);
	return true;
}

static void
draw_ticket(SharedRate *shared, RateTicket *ticket, int64 now)
{
	rate_take_turn(&shared->tickets, shared->per_second, now);
	*ticket = (RateTicket){shared->tickets.last_turn, shared->per_second};
}

int64
rate_share_turn(SharedRate *shared, double per_second, RateTicket *ticket, int64 now)
{
	int64 allowed_at = rate_next_turn(&shared->limiter, per_second);

	if (shared->per_second != per_second)
		*shared = (SharedRate){shared->limiter, shared->limiter, per_second};

	/* Those who missed their turn go to the end of the line, or they would race each other from then on. */
	if (ticket->per_second != per_second ||
		(allowed_at > now && (double) (now - ticket->turn) > 1000000.0 / per_second + RATE_SLACK))
		draw_ticket(shared, ticket, now);

	if (Max(ticket->turn, allowed_at) > now)
		return Max(ticket->turn, allowed_at);
	rate_take_turn(&shared->limiter, per_second, now);
	*ticket = (RateTicket){0};
	return 0;
}

bool
rate_share_saved_turn(SharedRate *shared, double per_second, int64 now)
{
	if (shared->per_second != per_second)
		*shared = (SharedRate){shared->limiter, shared->limiter, per_second};
	if (rate_take_saved_turn(&shared->limiter, per_second, now))
		return true;
	if (shared->tickets.last_turn <= now || shared->limiter.last_turn > now)
		return false;
	advance(&shared->limiter, per_second);
	return true;
}

bool
rate_is_idle(const SharedRate *shared, int64 now)
{
	return rate_next_turn(&shared->limiter, shared->per_second) < now - RATE_SLACK &&
		   rate_next_turn(&shared->tickets, shared->per_second) < now - RATE_SLACK;
}

/* The rate limiter against a model: the list of all requests, counted over every window. */
#include "c.h"

#include "common/pg_prng.h"

#include "check.h"
#include "limits/rate.h"

#define REQUESTS 400
#define ENDPOINTS 5

static void
check_every_window(const int64 sent[REQUESTS], double rate)
{
	for (int first = 0; first < REQUESTS; first++)
	{
		for (int last = first; last < REQUESTS; last++)
			CHECK(last - first <= rate * (double) (sent[last] - sent[first] + RATE_SLACK + 1) / 1000000);
	}
}

static void
run(uint64 seed, double rate, bool pauses)
{
	pg_prng_state random;
	RateLimiter limiter = {0};
	int64 sent[REQUESTS];
	int64 now = INT64CONST(800000000000000);

	pg_prng_seed(&random, seed);
	for (int i = 0; i < REQUESTS; i++)
	{
		/* A timer fires up to 2 ms late. */
		if (now < rate_next_turn(&limiter, rate))
			now = rate_next_turn(&limiter, rate) + (int64) pg_prng_uint64_range(&random, 0, 2000);
		if (pauses && pg_prng_double(&random) < 0.05)
			now += (int64) (pg_prng_double(&random) * 50 * 1000000 / rate);
		rate_take_turn(&limiter, rate, now);
		sent[i] = now;
	}

	check_every_window(sent, rate);

	/* With steady demand, late timers do not add up. */
	if (!pauses)
		CHECK((double) (sent[REQUESTS - 1] - sent[0]) <= (REQUESTS - 1) * 1000000 / rate + 2001);
}

/* Busy endpoints under one limit.  The first always wins a tie, and with stalls all are sometimes many turns late. */
static void
share(uint64 seed, double rate, bool stalls)
{
	pg_prng_state random;
	SharedRate shared = {0};
	RateTicket tickets[ENDPOINTS] = {0};
	int64 ask_at[ENDPOINTS] = {0};
	int turns[ENDPOINTS] = {0};
	int64 sent[REQUESTS];
	int64 now = INT64CONST(800000000000000);

	pg_prng_seed(&random, seed);
	for (int count = 0; count < REQUESTS;)
	{
		int next = 0;

		for (int i = 1; i < ENDPOINTS; i++)
			next = ask_at[i] < ask_at[next] ? i : next;
		if (now < ask_at[next])
			now = ask_at[next] + (int64) pg_prng_uint64_range(&random, 0, 2000);
		if (stalls && pg_prng_double(&random) < 0.02)
			now += (int64) (pg_prng_double(&random) * 20 * 1000000 / rate);
		ask_at[next] = rate_share_turn(&shared, rate, &tickets[next], now);
		if (ask_at[next] == 0)
		{
			sent[count++] = now;
			turns[next]++;
		}
	}

	check_every_window(sent, rate);
	for (int i = 0; i < ENDPOINTS; i++)
		CHECK(turns[i] >= REQUESTS / ENDPOINTS * (stalls ? 0.75 : 0.95));
	if (!stalls)
		CHECK((double) (sent[REQUESTS - 1] - sent[0]) <= (REQUESTS - 1) * 1000000 / rate + 2001);
	CHECK(!rate_is_idle(&shared, now) && rate_is_idle(&shared, now + (int64) (20 * 1000000 / rate) + RATE_SLACK));
}

int
main(void)
{
	static const double rates[] = {0.01, 1, 3, 100, 7000, 300000};
	RateLimiter limiter = {0};

	for (uint64 seed = 1; seed <= 60; seed++)
		run(seed, rates[seed % lengthof(rates)], seed > 30);

	for (uint64 seed = 1; seed <= 40; seed++)
		share(seed, rates[seed % 4], seed > 20);

	/* A raised limit applies at once. */
	rate_take_turn(&limiter, 0.001, 5000000);
	CHECK(rate_next_turn(&limiter, 10) == 5100000);
	return 0;
}

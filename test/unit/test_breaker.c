/* The breaker against a model, with answers that arrive late and out of order. */
#include "c.h"

#include "common/pg_prng.h"

#include "check.h"
#include "limits/breaker.h"
#include "limits/outcome.h"

/* The model counts events, where the breaker keeps a state and a cooldown. */
typedef struct Model
{
	int streak;
	int openings; /* in a row; 0 while closed */
	int64 opened_at;
} Model;

static int64
model_cooldown(const Model *model, const BreakerLimits *limits)
{
	return Min(limits->cooldown << Min(model->openings - 1, 20), limits->max_cooldown);
}

static void
model_answer(Model *model, const BreakerLimits *limits, bool unavailable, bool probe, int64 now)
{
	if (model->openings > 0 && !probe)
		return;
	if (!unavailable)
		*model = (Model){0};
	else if (++model->streak >= limits->threshold)
		*model = (Model){model->streak, model->openings + 1, now};
}

/* Returns the number of probes. */
static int
run(uint64 seed)
{
	pg_prng_state random;
	BreakerLimits limits;
	Breaker breaker = {0};
	Model model = {0};
	int in_flight = 0;
	int probes = 0;
	bool probing = false;
	int64 now = 1;

	pg_prng_seed(&random, seed);
	limits =
		(BreakerLimits){(int) pg_prng_uint64_range(&random, 1, 6), 10, (int64) pg_prng_uint64_range(&random, 10, 200)};

	for (int step = 0; step < 2000; step++)
	{
		bool cooled = model.openings > 0 && now >= model.opened_at + model_cooldown(&model, &limits);
		Admission expected = model.openings == 0 ? ADMIT_ALL : cooled && !probing ? ADMIT_PROBE : ADMIT_NONE;

		CHECK(breaker_admit(&breaker, &limits, probing, now) == expected);
		CHECK(breaker.state == (model.openings == 0 ? CIRCUIT_CLOSED : probing ? CIRCUIT_HALF_OPEN : CIRCUIT_OPEN));
		CHECK(breaker.failures == model.streak);

		if (pg_prng_bool(&random))
		{
			in_flight += expected == ADMIT_ALL;
			if (expected == ADMIT_PROBE)
			{
				breaker_start_probe(&breaker);
				probing = true;
				probes++;
			}
		}
		else if (probing || in_flight > 0)
		{
			bool probe = probing && (in_flight == 0 || pg_prng_bool(&random));
			bool unavailable = pg_prng_double(&random) < 0.8;
			CircuitState before = breaker.state;

			CHECK(breaker_record(&breaker, &limits, unavailable, probe, now) == (breaker.state != before));
			model_answer(&model, &limits, unavailable, probe, now);
			in_flight -= !probe;
			probing &= !probe;
		}
		now += (int64) pg_prng_uint64_range(&random, 0, 5);
	}
	return probes;
}

int
main(void)
{
	BreakerLimits off = {0, 10, 100};
	BreakerLimits on = {1, 10, 100};
	Breaker breaker = {0};

	for (uint64 seed = 1; seed <= 200; seed++)
		CHECK(run(seed) > 0);

	/* A worker died during its probe: the next one sends another. */
	breaker_record(&breaker, &on, true, false, 0);
	breaker_start_probe(&breaker);
	CHECK(breaker_admit(&breaker, &on, false, 10) == ADMIT_PROBE);

	/* Turning the breaker off releases an open circuit, and it never opens again. */
	CHECK(breaker_admit(&breaker, &off, true, 0) == ADMIT_ALL);
	breaker_record(&breaker, &off, true, false, 0);
	CHECK(breaker.state == CIRCUIT_CLOSED);

	/* A Retry-After is capped, and neither a shorter one nor a success that was in flight ends it. */
	breaker_hold(&breaker, &on, 3600, 5);
	breaker_hold(&breaker, &on, 1, 6);
	breaker_record(&breaker, &on, false, false, 7);
	CHECK(breaker.held_until == 105);

	CHECK(outcome_is_unavailable(NO_ANSWER) && outcome_is_unavailable(408) && outcome_is_unavailable(429));
	CHECK(outcome_is_unavailable(500) && !outcome_is_unavailable(400) && !outcome_is_unavailable(302));
	return 0;
}

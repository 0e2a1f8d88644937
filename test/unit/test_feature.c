/*
 * test_feature.c
 *		When a feature trips, and when it comes back.
 */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "limits/feature.h"

static const FeatureRules defaults = {.sample = 5000, .minimum = 100, .threshold = 0.1};

/* Returns how many of the requests tripped the feature. */
static int
record(FeatureState *state, const FeatureRules *rules, int requests, bool failed, int64_t now)
{
	int trips = 0;

	for (int i = 0; i < requests; i++)
	{
		feature_refresh(state, rules, 0, now);
		trips += feature_count(state, rules, failed, now);
	}
	return trips;
}

static void
test_only_a_failure_past_the_minimum_trips(void)
{
	FeatureState late = {0};
	FeatureState early = {0};
	FeatureState few = {0};

	CHECK(record(&late, &defaults, 90, false, 1) + record(&late, &defaults, 9, true, 1) == 0);
	CHECK(record(&late, &defaults, 1, true, 2) == 1 && late.off && late.tripped_at == 2);
	CHECK(record(&late, &defaults, 50, true, 3) == 0 && late.tripped_at == 2);
	CHECK(late.counts.requests == 150 && late.counts_at_trip.requests == 100 && late.counts_at_trip.failures == 10);

	CHECK(record(&early, &defaults, 10, true, 1) + record(&early, &defaults, 90, false, 1) == 0);
	CHECK(record(&few, &defaults, 99, true, 1) == 0);
	CHECK(record(&few, &defaults, 1, true, 1) == 1);
}

static void
test_every_whole_percentage_trips_exactly_at_its_threshold(void)
{
	for (int percent = 1; percent <= 100; percent++)
	{
		FeatureRules rules = {.sample = 100, .minimum = 100, .threshold = percent / 100.0};
		FeatureState at = {0};
		FeatureState below = {0};

		CHECK(record(&at, &rules, 100 - percent, false, 1) + record(&at, &rules, percent, true, 1) == 1);
		CHECK(record(&below, &rules, 101 - percent, false, 1) + record(&below, &rules, percent - 1, true, 1) == 0);
	}
}

static void
test_counters_restart_after_the_sample(void)
{
	FeatureState state = {0};

	record(&state, &defaults, 5000, false, 1);
	CHECK(state.counts.requests == 5000);
	CHECK(record(&state, &defaults, 99, true, 1) == 0);
	CHECK(state.counts.requests == 99 && state.counts.failures == 99);

	/* That does not switch it back on. */
	record(&state, &defaults, 1, true, 1);
	record(&state, &defaults, 10000, false, INT64_MAX);
	CHECK(state.off && state.counts.failures == 0);
}

static void
test_cooldown(void)
{
	FeatureRules rules = {.sample = 10, .minimum = 2, .threshold = 0.5, .cooldown = 100};
	FeatureState state = {0};

	CHECK(record(&state, &rules, 2, true, 1000) == 1);
	feature_refresh(&state, &rules, 1000, 1099);
	CHECK(state.off);
	feature_refresh(&state, &rules, 1000, 1100);
	CHECK(!state.off && state.counts.requests == 0);

	/* The stored trip is not taken for a new one, and a clock that went back does not hide the next. */
	CHECK(record(&state, &rules, 1, true, 1100) == 0);
	feature_refresh(&state, &rules, 1000, 1101);
	CHECK(!state.off && state.counts.requests == 1);
	CHECK(record(&state, &rules, 1, true, 500) == 1 && state.tripped_at > 1000);
}

static void
test_a_stored_trip_outlives_the_counters(void)
{
	FeatureState state = {0};

	feature_refresh(&state, &defaults, 7, 1000);
	CHECK(state.off && state.tripped_at == 7);
	CHECK(record(&state, &defaults, 200, true, 1000) == 0);
}

int
main(void)
{
	test_only_a_failure_past_the_minimum_trips();
	test_every_whole_percentage_trips_exactly_at_its_threshold();
	test_counters_restart_after_the_sample();
	test_cooldown();
	test_a_stored_trip_outlives_the_counters();
	return 0;
}

/*
 * feature.c
 *		When a feature's error rate switches it off, and when it comes back.
 */
#include "c.h"

#include "limits/feature.h"

void
feature_refresh(FeatureState *state, const FeatureRules *rules, int64_t known_trip, int64_t now)
{
	if (known_trip > state->tripped_at)
	{
		state->tripped_at = known_trip;
		state->off = true;
	}

	/* The failures that tripped it must not trip it again. */
	if (state->off && rules->cooldown > 0 && now - state->tripped_at >= rules->cooldown)
	{
		state->off = false;
		state->counts = (FeatureCounts){0};
	}
}

bool
feature_count(FeatureState *state, const FeatureRules *rules, bool failed, int64_t now)
{
	FeatureCounts *counts = &state->counts;

	if (counts->requests >= rules->sample)
		*counts = (FeatureCounts){0};
	counts->requests++;
	counts->failures += failed;

	/* Divide rather than multiply: 7.0 / 100 equals 0.07, but 0.07 * 100 exceeds 7. */
	if (!failed || state->off || counts->requests < rules->minimum ||
		(double) counts->failures / counts->requests < rules->threshold)
		return false;

	/* Trips are told apart by their time, even if the clock is set back. */
	state->tripped_at = now > state->tripped_at ? now : state->tripped_at + 1;
	state->counts_at_trip = *counts;
	state->off = true;
	return true;
}

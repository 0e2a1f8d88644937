/*
 * feature.h
 *		When a feature's error rate switches it off, and when it comes back.
 *
 * Times are in microseconds on any one clock.
 */
#ifndef VECTOR_POLICY_FEATURE_H
#define VECTOR_POLICY_FEATURE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct FeatureRules
{
	int32_t sample;
	int32_t minimum;
	double threshold;
	int64_t cooldown; /* 0: it stays off until it is reset */
} FeatureRules;

typedef struct FeatureCounts
{
	int32_t requests;
	int32_t failures;
} FeatureCounts;

/* All zeroes is the state of a new feature. */
typedef struct FeatureState
{
	FeatureCounts counts;
	bool off;

	/* The last trip.  These outlast the cooldown, which can end before the trip is stored. */
	int64_t tripped_at; /* 0: never */
	FeatureCounts counts_at_trip;
} FeatureState;

/* Bring the state up to date with a trip known from elsewhere (0 if none), and with the time. */
extern void feature_refresh(FeatureState *state, const FeatureRules *rules, int64_t known_trip, int64_t now);

/* Count a request on a refreshed state.  Returns whether it tripped the feature. */
extern bool feature_count(FeatureState *state, const FeatureRules *rules, bool failed, int64_t now);

#endif

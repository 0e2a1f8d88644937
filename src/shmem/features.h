/*
 * features.h
 *		The counters of degrading features, in shared memory.
 */
#ifndef VECTOR_FEATURES_H
#define VECTOR_FEATURES_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

#include "limits/feature.h"

/* What the tables say of a feature. */
typedef struct Feature
{
	pg_uuid_t generation; /* names its counters; a reset gives it new ones */
	FeatureRules rules;
	TimestampTz stored_trip; /* 0: none */
} Feature;

typedef struct FeatureCounters
{
	pg_uuid_t generation;
	FeatureState state;
} FeatureCounters;

extern void features_shmem_init(void);
extern void features_forget_database(Oid database);
extern bool features_table_is_full(void);

/* These work on the current database. */
extern FeatureState features_read(const Feature *feature);
extern int features_list(FeatureCounters **counters);
extern void features_forget(const pg_uuid_t *generation);

/* Count a request, and give the state after it.  Returns false if there is no room to count. */
extern bool features_count(const Feature *feature, bool failed, FeatureState *state);

#endif

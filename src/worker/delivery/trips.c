/*
 * trips.c
 *		Making the trips of features durable.
 *
 * The backend whose failure trips a feature is usually about to roll back, so
 * it only marks the trip in shared memory and leaves the writing to a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "features/feature_table.h"
#include "store/calls.h"
#include "worker/delivery/trips.h"

void
trips_record(void)
{
	FeatureCounters *counters;
	int count;

	feature_table_sweep();
	count = features_list(&counters);
	for (int i = 0; i < count; i++)
	{
		const FeatureState *state = &counters[i].state;
		NullableDatum is_new;

		if (state->tripped_at == 0)
			continue;

		is_new = CALL_SQL(store_trip, ARG_UUID(&counters[i].generation), ARG(TimestampTzGetDatum(state->tripped_at)),
						  ARG(Int32GetDatum(state->counts_at_trip.requests)),
						  ARG(Int32GetDatum(state->counts_at_trip.failures)));
		if (DatumGetBool(is_new.value))
		{
			feature_table_invalidate();
			ForceSyncCommit();
		}
	}
}

/*
 * features.c
 *		The counters of degrading features, in shared memory.
 *
 * A feature gets its entry at its first request.  A trip happens here first,
 * outside any transaction; worker/delivery/trips.c then stores it.
 *
 * LOCK_FEATURES guards the table and every entry.  It is released before a worker
 * is woken, which takes LOCK_REGISTRY.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "settings.h"
#include "shmem/features.h"
#include "shmem/registry.h"
#include "shmem/shmem.h"

#define REMINDER_INTERVAL_MS 1000

typedef struct FeatureKey
{
	Oid database;
	pg_uuid_t generation;
} FeatureKey;

typedef struct FeatureEntry
{
	FeatureKey key;
	FeatureState state;
} FeatureEntry;

static HTAB *entries;

void
features_shmem_init(void)
{
	entries = shmem_table("vector features", settings.max_features, sizeof(FeatureKey), sizeof(FeatureEntry));
}

static FeatureEntry *
search(const pg_uuid_t *generation, HASHACTION action)
{
	FeatureKey key = {.database = MyDatabaseId, .generation = *generation};

	return hash_search(entries, &key, action, NULL);
}

static bool
has_room(void)
{
	return hash_get_num_entries(entries) < settings.max_features;
}

/*
 * The worker is woken by each trip, but cannot store it while the feature is
 * uncommitted, and hears nothing of a COMMIT PREPARED.  So whoever notices a
 * trip that is not stored yet reminds it.
 */
static void
remind_worker(const Feature *feature, const FeatureState *state, TimestampTz now)
{
	static TimestampTz reminded_at;

	if (state->tripped_at > feature->stored_trip && TimestampDifferenceExceeds(reminded_at, now, REMINDER_INTERVAL_MS))
	{
		reminded_at = now;
		registry_wake_for_trips();
	}
}

FeatureState
features_read(const Feature *feature)
{
	TimestampTz now = GetCurrentTimestamp();
	FeatureState state = {0};
	FeatureEntry *entry;

	shmem_lock(LOCK_FEATURES, LW_SHARED);
	entry = search(&feature->generation, HASH_FIND);
	if (entry != NULL)
		state = entry->state;
	shmem_unlock(LOCK_FEATURES);

	feature_refresh(&state, &feature->rules, feature->stored_trip, now);
	remind_worker(feature, &state, now);
	return state;
}

bool
features_count(const Feature *feature, bool failed, FeatureState *state)
{
	TimestampTz now = GetCurrentTimestamp();
	FeatureEntry *entry;
	bool tripped;

	shmem_lock(LOCK_FEATURES, LW_EXCLUSIVE);
	entry = search(&feature->generation, HASH_FIND);
	if (entry == NULL && has_room() && (entry = search(&feature->generation, HASH_ENTER_NULL)) != NULL)
		entry->state = (FeatureState){0};
	if (entry == NULL)
	{
		shmem_unlock(LOCK_FEATURES);
		*state = features_read(feature);
		return false;
	}
	feature_refresh(&entry->state, &feature->rules, feature->stored_trip, now);
	tripped = feature_count(&entry->state, &feature->rules, failed, now);
	*state = entry->state;
	shmem_unlock(LOCK_FEATURES);

	if (tripped)
		registry_wake_for_trips();
	else
		remind_worker(feature, state, now);
	return true;
}

int
features_list(FeatureCounters **counters)
{
	HASH_SEQ_STATUS scan;
	FeatureEntry *entry;
	int count = 0;

	*counters = palloc(settings.max_features * sizeof(FeatureCounters));

	shmem_lock(LOCK_FEATURES, LW_SHARED);
	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->key.database == MyDatabaseId)
			(*counters)[count++] = (FeatureCounters){entry->key.generation, entry->state};
	shmem_unlock(LOCK_FEATURES);
	return count;
}

void
features_forget(const pg_uuid_t *generation)
{
	shmem_lock(LOCK_FEATURES, LW_EXCLUSIVE);
	search(generation, HASH_REMOVE);
	shmem_unlock(LOCK_FEATURES);
}

void
features_forget_database(Oid database)
{
	shmem_lock(LOCK_FEATURES, LW_EXCLUSIVE);
	shmem_forget_database(entries, database);
	shmem_unlock(LOCK_FEATURES);
}

bool
features_table_is_full(void)
{
	bool full;

	shmem_lock(LOCK_FEATURES, LW_SHARED);
	full = !has_room();
	shmem_unlock(LOCK_FEATURES);
	return full;
}

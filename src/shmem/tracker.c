/*
 * tracker.c
 *		Each endpoint's breaker, rate limiter and live counters, in shared memory.
 *
 * LOCK_TRACKER guards both tables and every entry.  No other lock is taken under it, and the
 * same goes for a caller between tracker_lock_throttle() and tracker_unlock_throttle().
 */
#include "postgres.h"

#include "miscadmin.h"

#include "settings.h"
#include "shmem/shmem.h"
#include "shmem/tracker.h"

const double tracker_duration_bounds[NUM_DURATION_BOUNDS] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
															 0.5,	1,	  2.5,	 5,	   10,	30};
const double tracker_delay_bounds[NUM_DELAY_BOUNDS] = {0.1, 1, 5, 30, 60, 300, 3600, 86400};

static HTAB *table;

/* For each tenant, the counters of its deleted endpoints.  A sum that fell would look like a restart. */
static HTAB *departed;

static long
max_departed(void)
{
	return settings.max_tracked_endpoints / 4 + 1;
}

void
tracker_shmem_init(void)
{
	table =
		shmem_table("vector_webhooks endpoints", settings.max_tracked_endpoints, sizeof(TrackedKey), sizeof(Tracked));
	departed = shmem_table("vector_webhooks deleted endpoints", max_departed(), sizeof(TrackedKey), sizeof(Tracked));
}

static bool
is_full(void)
{
	return hash_get_num_entries(table) >= settings.max_tracked_endpoints;
}

static Tracked *
search(const pg_uuid_t *endpoint_id, HASHACTION action)
{
	TrackedKey key = {MyDatabaseId, *endpoint_id};

	return hash_search(table, &key, action, NULL);
}

/* Raises no error, since commit callbacks come here.  NULL if the table is full. */
static Tracked *
find_or_add(const pg_uuid_t *endpoint_id, const Throttle *throttle)
{
	Tracked *entry = search(endpoint_id, HASH_FIND);

	if (entry == NULL && !is_full() && (entry = search(endpoint_id, HASH_ENTER_NULL)) != NULL)
	{
		*entry = (Tracked){.key = entry->key, .poll_cursor = DT_NOBEGIN};
		if (throttle != NULL)
			entry->throttle = *throttle;
	}
	return entry;
}

Throttle *
tracker_lock_throttle(const pg_uuid_t *endpoint_id, Throttle *stand_in)
{
	Tracked *entry;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = find_or_add(endpoint_id, stand_in);
	return entry != NULL ? &entry->throttle : stand_in;
}

void
tracker_unlock_throttle(void)
{
	shmem_unlock(LOCK_TRACKER);
}

Throttle
tracker_read_throttle(const pg_uuid_t *endpoint_id, const Throttle *stand_in)
{
	Tracked *entry;
	Throttle throttle;

	shmem_lock(LOCK_TRACKER, LW_SHARED);
	entry = search(endpoint_id, HASH_FIND);
	throttle = entry != NULL ? entry->throttle : *stand_in;
	shmem_unlock(LOCK_TRACKER);
	return throttle;
}

void
tracker_count(const pg_uuid_t *endpoint_id, Counter counter, int64 amount)
{
	Tracked *entry;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = find_or_add(endpoint_id, NULL);
	if (entry != NULL)
		entry->counters[counter] += amount;
	shmem_unlock(LOCK_TRACKER);
}

void
tracker_count_attempt(const pg_uuid_t *endpoint_id, bool success, int64 duration_us)
{
	Tracked *entry;
	int bucket = 0;

	while (bucket < NUM_DURATION_BOUNDS && (double) duration_us > tracker_duration_bounds[bucket] * 1000000)
		bucket++;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = find_or_add(endpoint_id, NULL);
	if (entry != NULL)
	{
		entry->counters[success ? COUNT_ATTEMPTS_SUCCEEDED : COUNT_ATTEMPTS_FAILED]++;
		entry->duration_us += duration_us;
		if (bucket < NUM_DURATION_BOUNDS)
			entry->duration_buckets[bucket]++;
	}
	shmem_unlock(LOCK_TRACKER);
}

TimestampTz
tracker_read_cursor(const pg_uuid_t *endpoint_id)
{
	Tracked *entry;
	TimestampTz cursor;

	shmem_lock(LOCK_TRACKER, LW_SHARED);
	entry = search(endpoint_id, HASH_FIND);
	cursor = entry != NULL ? entry->poll_cursor : DT_NOBEGIN;
	shmem_unlock(LOCK_TRACKER);
	return cursor;
}

void
tracker_note_poll(const pg_uuid_t *endpoint_id, TimestampTz found_at, TimestampTz cursor)
{
	Tracked *entry;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = find_or_add(endpoint_id, NULL);
	if (entry != NULL)
	{
		entry->polled_at = clock_now();
		if (entry->poll_cursor == found_at)
			entry->poll_cursor = cursor;
	}
	shmem_unlock(LOCK_TRACKER);
}

Polling
tracker_collect_polling(const pg_uuid_t *endpoint_id, TimestampTz due_at)
{
	Polling polling = {clock_now(), DT_NOBEGIN};
	Tracked *entry;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = find_or_add(endpoint_id, NULL);
	if (entry != NULL)
	{
		int64 *counters = entry->counters;

		entry->poll_cursor = Min(entry->poll_cursor, due_at);
		polling = (Polling){entry->polled_at, entry->poll_cursor, counters[COUNT_POLLED_SUCCESSES],
							counters[COUNT_POLLED_FAILURES], counters[COUNT_POLLED_GIVEN_UP]};
		counters[COUNT_POLLED_SUCCESSES] = counters[COUNT_POLLED_FAILURES] = counters[COUNT_POLLED_GIVEN_UP] = 0;
	}
	shmem_unlock(LOCK_TRACKER);
	return polling;
}

/* Returns whether it was open or half-open. */
bool
tracker_close_circuit(const pg_uuid_t *endpoint_id, bool on_trial)
{
	Tracked *entry;
	bool was_open = false;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = search(endpoint_id, HASH_FIND);
	if (entry != NULL)
	{
		was_open = entry->throttle.breaker.state != CIRCUIT_CLOSED;
		breaker_close(&entry->throttle.breaker, on_trial);
	}
	shmem_unlock(LOCK_TRACKER);
	return was_open;
}

void
tracker_forget(const pg_uuid_t *endpoint_id)
{
	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	search(endpoint_id, HASH_REMOVE);
	shmem_unlock(LOCK_TRACKER);
}

pg_uuid_t
tracker_departed_id(uint64 tenant_key)
{
	pg_uuid_t id = {0};

	memcpy(id.data + UUID_LEN - sizeof(tenant_key), &tenant_key, sizeof(tenant_key));
	return id;
}

static void
add_to_departed(const Tracked *entry, uint64 tenant_key)
{
	TrackedKey key = {MyDatabaseId, tracker_departed_id(tenant_key)};
	bool found;
	Tracked *sum = hash_search(departed, &key,
							   hash_get_num_entries(departed) < max_departed() ? HASH_ENTER_NULL : HASH_FIND, &found);

	if (sum == NULL)
		return;
	if (!found)
		*sum = (Tracked){.key = key};
	for (int i = 0; i < NUM_COUNTERS; i++)
		sum->counters[i] += entry->counters[i];
	for (int i = 0; i < NUM_DURATION_BOUNDS; i++)
		sum->duration_buckets[i] += entry->duration_buckets[i];
	sum->duration_us += entry->duration_us;
}

void
tracker_retire(const pg_uuid_t *endpoint_id, uint64 tenant_key)
{
	Tracked *entry;

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	entry = search(endpoint_id, HASH_FIND);
	if (entry != NULL)
	{
		add_to_departed(entry, tenant_key);
		search(endpoint_id, HASH_REMOVE);
	}
	shmem_unlock(LOCK_TRACKER);
}

void
tracker_forget_tenant(uint64 tenant_key)
{
	TrackedKey key = {MyDatabaseId, tracker_departed_id(tenant_key)};

	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	hash_search(departed, &key, HASH_REMOVE, NULL);
	shmem_unlock(LOCK_TRACKER);
}

void
tracker_forget_database(Oid database)
{
	shmem_lock(LOCK_TRACKER, LW_EXCLUSIVE);
	shmem_forget_database(table, database);
	shmem_forget_database(departed, database);
	shmem_unlock(LOCK_TRACKER);
}

static int
copy_entries(HTAB *entries, Tracked *list)
{
	HASH_SEQ_STATUS scan;
	Tracked *entry;
	int count = 0;

	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (entry->key.database == MyDatabaseId)
			list[count++] = *entry;
	}
	return count;
}

/* A copy of this database's entries, with the sums of its deleted endpoints. */
int
tracker_list(Tracked **list)
{
	int count;

	shmem_lock(LOCK_TRACKER, LW_SHARED);
	*list = palloc_extended((hash_get_num_entries(table) + hash_get_num_entries(departed)) * sizeof(Tracked),
							MCXT_ALLOC_HUGE);
	count = copy_entries(table, *list);
	count += copy_entries(departed, *list + count);
	shmem_unlock(LOCK_TRACKER);
	return count;
}

bool
tracker_is_full(void)
{
	bool full;

	shmem_lock(LOCK_TRACKER, LW_SHARED);
	full = is_full();
	shmem_unlock(LOCK_TRACKER);
	return full;
}

/*
 * tracker.h
 *		Each endpoint's breaker, rate limiter and live counters, in shared memory.
 */
#ifndef VECTOR_TRACKER_H
#define VECTOR_TRACKER_H

#include "utils/uuid.h"

#include "limits/hold.h"

#define NUM_DURATION_BOUNDS 12

typedef enum Counter
{
	COUNT_ATTEMPTS_SUCCEEDED,
	COUNT_ATTEMPTS_FAILED,
	COUNT_DELIVERIES_SUCCEEDED,
	COUNT_DELIVERIES_FAILED,
	COUNT_DELIVERIES_CANCELLED,
	COUNT_DISABLED,
	NUM_COUNTERS
} Counter;

typedef struct TrackedKey
{
	Oid database;
	pg_uuid_t endpoint_id;
} TrackedKey;

typedef struct Tracked
{
	TrackedKey key;
	Throttle throttle;
	int64 counters[NUM_COUNTERS];
	int64 duration_us;
	int64 duration_buckets[NUM_DURATION_BOUNDS]; /* not cumulative */
} Tracked;

extern const double tracker_duration_bounds[NUM_DURATION_BOUNDS];

extern Size tracker_shmem_size(void);
extern void tracker_shmem_init(void);

/*
 * Lock an endpoint's throttle for a change.  When the table is full, the caller's
 * own copy stands in, so the breaker and the limit work on, unseen by others.
 */
extern Throttle *tracker_lock_throttle(const pg_uuid_t *endpoint_id, Throttle *stand_in);
extern void tracker_unlock_throttle(void);
extern Throttle tracker_read_throttle(const pg_uuid_t *endpoint_id, const Throttle *stand_in);

extern void tracker_count(const pg_uuid_t *endpoint_id, Counter counter, int64 amount);
extern void tracker_count_attempt(const pg_uuid_t *endpoint_id, bool success, int64 duration_us);
extern bool tracker_close_circuit(const pg_uuid_t *endpoint_id);
extern void tracker_forget(const pg_uuid_t *endpoint_id);
extern void tracker_forget_database(Oid database);
extern int tracker_list(Tracked **list);
extern bool tracker_is_full(void);

/* Forgets an endpoint, but keeps its counts under tracker_departed_id(), whose first eight bytes are zero. */
extern void tracker_retire(const pg_uuid_t *endpoint_id, uint64 tenant_key);
extern pg_uuid_t tracker_departed_id(uint64 tenant_key);
extern void tracker_forget_tenant(uint64 tenant_key);

#endif

/*
 * tracker.h
 *		Each endpoint's breaker, rate limiter and live counters, in shared memory.
 */
#ifndef VECTOR_TRACKER_H
#define VECTOR_TRACKER_H

#include "utils/uuid.h"

#include "base/clock.h"
#include "limits/hold.h"

#define NUM_DURATION_BOUNDS 12
#define NUM_DELAY_BOUNDS 8

typedef enum Counter
{
	COUNT_ATTEMPTS_SUCCEEDED,
	COUNT_ATTEMPTS_FAILED,
	COUNT_DELIVERIES_SUCCEEDED,
	COUNT_DELIVERIES_FAILED,
	COUNT_DELIVERIES_CANCELLED,
	COUNT_DISABLED,

	/* What pollers have reported since tracker_collect_polling(). */
	COUNT_POLLED_SUCCESSES,
	COUNT_POLLED_FAILURES,
	COUNT_POLLED_GIVEN_UP,
	COUNT_DELAY_MS,
	COUNT_DELAYS, /* one for each bound and one beyond them, not cumulative */
	NUM_COUNTERS = COUNT_DELAYS + NUM_DELAY_BOUNDS + 1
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
	Instant polled_at;
	TimestampTz poll_cursor; /* see poll/cursor.c */
	int64 duration_us;
	int64 duration_buckets[NUM_DURATION_BOUNDS]; /* not cumulative */
} Tracked;

typedef struct Polling
{
	Instant polled_at; /* 0: not since the server started */
	TimestampTz cursor;
	int64 successes;
	int64 failures;
	int64 given_up;
} Polling;

extern const double tracker_duration_bounds[NUM_DURATION_BOUNDS];
extern const double tracker_delay_bounds[NUM_DELAY_BOUNDS];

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
extern bool tracker_close_circuit(const pg_uuid_t *endpoint_id, bool on_trial);
extern void tracker_forget(const pg_uuid_t *endpoint_id);
extern void tracker_forget_database(Oid database);
extern int tracker_list(Tracked **list);
extern bool tracker_is_full(void);

/* For pollers.  The second moves the cursor only if it is still where the first found it. */
extern TimestampTz tracker_read_cursor(const pg_uuid_t *endpoint_id);
extern void tracker_note_poll(const pg_uuid_t *endpoint_id, TimestampTz found_at, TimestampTz cursor);

/* For the worker.  It also takes the cursor back to due_at.  An endpoint that has no place reads as just polled. */
extern Polling tracker_collect_polling(const pg_uuid_t *endpoint_id, TimestampTz due_at);

/* Forgets an endpoint, but keeps its counts under tracker_departed_id(), whose first eight bytes are zero. */
extern void tracker_retire(const pg_uuid_t *endpoint_id, uint64 tenant_key);
extern pg_uuid_t tracker_departed_id(uint64 tenant_key);
extern void tracker_forget_tenant(uint64 tenant_key);

#endif

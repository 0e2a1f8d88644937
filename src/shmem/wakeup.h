/*
 * wakeup.h
 *		Telling the workers what a transaction did, once it has committed.
 */
#ifndef VECTOR_WAKEUP_H
#define VECTOR_WAKEUP_H

#include "shmem/registry.h"
#include "shmem/tracker.h"

extern void wakeup_endpoint(const pg_uuid_t *endpoint_id, TimestampTz due_at);
extern void wakeup_all_endpoints(void);
extern void wakeup_side_worker(WorkerKind kind);
extern void wakeup_launcher(void);
extern void wakeup_count(const pg_uuid_t *endpoint_id, Counter counter, int64 amount);
extern void wakeup_count_delay(const pg_uuid_t *endpoint_id, int64 delay_us);

#endif

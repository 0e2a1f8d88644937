/*
 * retry.h
 *		Whether a delivery gets another attempt after a failure, and when.
 */
#ifndef VECTOR_RETRY_H
#define VECTOR_RETRY_H

#include "limits/backoff.h"
#include "store/store.h"

/* In microseconds, or NO_RETRY. */
extern int64 retry_planned_wait(const Row *endpoint, const Row *message, char kind, int earlier_failures);

/* The delivery's row as it is after its nth attempt failed, for store_update(). */
extern Row *retry_row(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at, int64 planned_wait,
					  int64 retry_after);

/* Whether an attempt that started then was made only because someone asked.  asked_at is its endpoint's. */
extern bool retry_was_asked_for(const Row *delivery, TimestampTz started_at, TimestampTz asked_at);

/* Like retry_row(), for such an attempt. */
extern Row *retry_row_unspent(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at,
							  int64 retry_after);

/* Whether it brings the endpoint nearer to being disabled if this delivery gives up. */
extern bool retry_counts_against_endpoint(const pg_uuid_t *delivery_id, TimestampTz asked_at);

#endif

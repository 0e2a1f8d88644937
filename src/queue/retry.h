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

#endif

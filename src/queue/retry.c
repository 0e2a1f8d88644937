/*
 * retry.c
 *		Whether a delivery gets another attempt after a failure, and when.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/array.h"

#include "queue/retry.h"
#include "settings.h"

int64
retry_planned_wait(const Row *endpoint, const Row *message, char kind, int earlier_failures)
{
	ArrayIterator iterator;
	Datum wait;
	bool is_null;

	if (kind == KIND_TEST)
		return NO_RETRY;
	if (!row_is_null(message, MESSAGE_RETRIES))
		return backoff_exponential(row_int(message, MESSAGE_RETRIES), earlier_failures);
	if (row_is_null(endpoint, ENDPOINT_RETRY_SCHEDULE))
		return backoff_scheduled(settings.retry_schedule, earlier_failures);

	iterator = array_create_iterator(DatumGetArrayTypeP(row_datum(endpoint, ENDPOINT_RETRY_SCHEDULE)), 0, NULL);
	for (int i = 0; array_iterate(iterator, &wait, &is_null); i++)
	{
		if (i == earlier_failures && !is_null)
			return value_microseconds(DatumGetIntervalP(wait));
	}
	return NO_RETRY;
}

Row *
retry_row(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at, int64 planned_wait, int64 retry_after)
{
	int64 wait = backoff_wait(planned_wait, pg_prng_double(&pg_global_prng_state), retry_after);
	Row *retry = store_copy_row(store, TABLE_QUEUE, delivery);

	row_set(retry, QUEUE_DUE_AT, TimestampTzGetDatum(failed_at + wait));
	row_set(retry, QUEUE_SCHEDULED_AT, TimestampTzGetDatum(failed_at));
	row_set(retry, QUEUE_ATTEMPTS, Int32GetDatum(attempt_number));
	row_set(retry, QUEUE_RETRIES_USED, Int32GetDatum(row_int(delivery, QUEUE_RETRIES_USED) + 1));
	row_set_nullable(retry, QUEUE_PARKED_DUE_AT, (NullableDatum){.isnull = true});
	row_set_nullable(retry, QUEUE_LEASE_ERROR, (NullableDatum){.isnull = true});
	return retry;
}

/*
 * retry.c
 *		Whether a delivery gets another attempt after a failure, and when.
 *
 * Someone who says that the server is fixed may be wrong, and must lose nothing
 * by it.  So an attempt that was asked for uses none of the delivery's retries:
 * if it fails, the delivery goes back to the place in its schedule that it had.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/array.h"

#include "queue/retry.h"
#include "settings.h"
#include "store/ids.h"

PG_FUNCTION_INFO_V1(vector_webhooks_backoff);

Datum
vector_webhooks_backoff(PG_FUNCTION_ARGS)
{
	Interval *wait = palloc0(sizeof(Interval));

	wait->time = backoff_exponential(PG_GETARG_INT32(0));
	PG_RETURN_INTERVAL_P(wait);
}

int64
retry_planned_wait(const Row *endpoint, const Row *message, char kind, int earlier_failures)
{
	ArrayIterator iterator;
	Datum wait;
	bool is_null;

	if (kind == KIND_TEST)
		return NO_RETRY;
	if (!row_is_null(message, MESSAGE_RETRIES))
		return earlier_failures < row_int(message, MESSAGE_RETRIES) ? backoff_exponential(earlier_failures) : NO_RETRY;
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

static Row *
rescheduled(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at, TimestampTz due_at)
{
	Row *retry = store_copy_row(store, TABLE_QUEUE, delivery);

	row_set(retry, QUEUE_DUE_AT, TimestampTzGetDatum(due_at));
	row_set(retry, QUEUE_SCHEDULED_AT, TimestampTzGetDatum(failed_at));
	row_set(retry, QUEUE_ATTEMPTS, Int32GetDatum(attempt_number));
	row_set_nullable(retry, QUEUE_REGULAR_DUE_AT, (NullableDatum){.isnull = true});

	/* A lease sets these. */
	row_set_nullable(retry, QUEUE_PARKED_DUE_AT, (NullableDatum){.isnull = true});
	row_set_nullable(retry, QUEUE_LEASE_ERROR, (NullableDatum){.isnull = true});
	return retry;
}

Row *
retry_row(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at, int64 planned_wait, int64 retry_after)
{
	int64 wait = backoff_wait(planned_wait, pg_prng_double(&pg_global_prng_state), retry_after);
	Row *retry = rescheduled(store, delivery, attempt_number, failed_at, failed_at + wait);

	row_set(retry, QUEUE_RETRIES_USED, Int32GetDatum(row_int(delivery, QUEUE_RETRIES_USED) + 1));
	return retry;
}

/*
 * It was made due ahead of its time, or it was due already and held, as by the circuit that the asking closed.  After
 * the clock was set back, an asking that lies ahead would make every attempt free, and so repeat it without a pause.
 */
bool
retry_was_asked_for(const Row *delivery, TimestampTz started_at, TimestampTz asked_at)
{
	TimestampTz due_at = row_time(delivery, QUEUE_DUE_AT);

	return row_time(delivery, QUEUE_REGULAR_DUE_AT) > started_at ||
		   (due_at != DUE_TEST && due_at <= asked_at && asked_at <= started_at);
}

Row *
retry_row_unspent(Store *store, Row *delivery, int attempt_number, TimestampTz failed_at, int64 retry_after)
{
	return rescheduled(store, delivery, attempt_number, failed_at,
					   Max(row_time(delivery, QUEUE_REGULAR_DUE_AT), failed_at + retry_after));
}

bool
retry_counts_against_endpoint(const pg_uuid_t *delivery_id, TimestampTz asked_at)
{
	return id_time(delivery_id) > asked_at;
}

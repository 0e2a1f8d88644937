/*
 * allowance.c
 *		The way from SQL to the allowances in shared memory.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "shmem/allowances.h"

PG_FUNCTION_INFO_V1(vector_webhooks_draw_allowance);
PG_FUNCTION_INFO_V1(vector_webhooks_processor_time);

static Datum
interval_of(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return IntervalPGetDatum(interval);
}

Datum
vector_webhooks_draw_allowance(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	uint64 key = hash_bytes_extended((const unsigned char *) name, (int) strlen(name), MyDatabaseId);
	const Interval *cost = PG_GETARG_INTERVAL_P(1);
	int64 wait = allowances_draw(key, cost->day * USECS_PER_DAY + cost->time, PG_GETARG_BOOL(2));

	if (wait == 0)
		PG_RETURN_NULL();
	return interval_of(wait);
}

Datum
vector_webhooks_processor_time(PG_FUNCTION_ARGS)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return interval_of(used.tv_sec * USECS_PER_SEC + used.tv_nsec / 1000);
}

/*
 * aggregate.c
 *		Histograms and quarter hours, for SQL.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "counts/histogram.h"
#include "store/values.h"

#define SLOT_US (15 * USECS_PER_MINUTE)

PG_FUNCTION_INFO_V1(vector_webhooks_histogram_add);
PG_FUNCTION_INFO_V1(vector_webhooks_histogram_merge);
PG_FUNCTION_INFO_V1(vector_webhooks_histogram_finish);
PG_FUNCTION_INFO_V1(vector_webhooks_percentile);
PG_FUNCTION_INFO_V1(vector_webhooks_slot);

static void
read_stored(Histogram *histogram, Span stored)
{
	if (!histogram_read(histogram, stored))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a stored histogram is damaged"));
}

/* Adds the second argument to the aggregate's state: a stored histogram, or a value. */
static Datum
accumulate(FunctionCallInfo fcinfo, bool is_stored)
{
	Histogram *histogram = PG_ARGISNULL(0) ? NULL : (Histogram *) PG_GETARG_POINTER(0);
	Span stored = is_stored && !PG_ARGISNULL(1) ? value_text(PG_GETARG_DATUM(1)) : (Span){0};
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "a histogram's transition function was called outside an aggregate");
	if (!PG_ARGISNULL(1))
	{
		context = MemoryContextSwitchTo(context);
		if (histogram == NULL)
			histogram = palloc0(sizeof(Histogram));
		if (is_stored)
			read_stored(histogram, stored);
		else
			histogram_add(histogram, PG_GETARG_INT64(1), PG_GETARG_INT64(2));
		MemoryContextSwitchTo(context);
	}
	fcinfo->isnull = histogram == NULL;
	return PointerGetDatum(histogram);
}

Datum
vector_webhooks_histogram_add(PG_FUNCTION_ARGS)
{
	return accumulate(fcinfo, false);
}

Datum
vector_webhooks_histogram_merge(PG_FUNCTION_ARGS)
{
	return accumulate(fcinfo, true);
}

Datum
vector_webhooks_histogram_finish(PG_FUNCTION_ARGS)
{
	StringInfoData out;

	pq_begintypsend(&out);
	histogram_write((Histogram *) PG_GETARG_POINTER(0), &out);
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

Datum
vector_webhooks_percentile(PG_FUNCTION_ARGS)
{
	Histogram histogram = {0};
	double fraction = PG_GETARG_FLOAT8(1);

	read_stored(&histogram, value_text(PG_GETARG_DATUM(0)));
	if (histogram.length == 0 || !(fraction >= 0 && fraction <= 1))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(histogram_percentile(&histogram, fraction));
}

/* The start of the quarter hour.  date_bin() takes several times as long, and this runs for every row of the log. */
Datum
vector_webhooks_slot(PG_FUNCTION_ARGS)
{
	TimestampTz at = PG_GETARG_TIMESTAMPTZ(0);

	PG_RETURN_TIMESTAMPTZ(TIMESTAMP_NOT_FINITE(at) ? at : at - (at % SLOT_US + SLOT_US) % SLOT_US);
}

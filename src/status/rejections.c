/*
 * rejections.c
 *		Counting and showing the requests that sources reject.
 */
#include "postgres.h"

#include "args/result.h"
#include "shmem/rejections.h"
#include "shmem/shmem.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_note_request);
PG_FUNCTION_INFO_V1(vector_webhooks_rejections);

Datum
vector_webhooks_note_request(PG_FUNCTION_ARGS)
{
	if (!PG_ARGISNULL(0) && shmem_is_ready())
		rejections_note(PG_GETARG_INT64(0), PG_ARGISNULL(1) ? NULL : value_cstring(PG_GETARG_DATUM(1)));
	PG_RETURN_VOID();
}

Datum
vector_webhooks_rejections(PG_FUNCTION_ARGS)
{
	Rejections known = shmem_is_ready() ? rejections_read(PG_GETARG_INT64(0)) : (Rejections){0};
	Field fields[] = {{"rejected", INT8OID, Int64GetDatum(known.count)},
					  {"in_a_row", INT8OID, Int64GetDatum(known.in_a_row)},
					  {"last_at", TIMESTAMPTZOID, TimestampTzGetDatum(known.last_at), known.count == 0},
					  {"reason", TEXTOID, CStringGetTextDatum(known.reason), known.count == 0},
					  {"genuine_at", TIMESTAMPTZOID, TimestampTzGetDatum(known.genuine_at), known.genuine_at == 0}};

	return result_row(fcinfo, fields, lengthof(fields));
}

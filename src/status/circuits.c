/*
 * circuits.c
 *		Breakers and live counters, for SQL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"

#include "args/result.h"
#include "settings.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"
#include "shmem/wakeup.h"
#include "store/calls.h"
#include "store/ids.h"
#include "store/values.h"

/* How late a busy worker may take a turn before the delivery no longer reads as held by a rate limit. */
#define TURN_PATIENCE_US 250000

PG_FUNCTION_INFO_V1(vector_webhooks_tracked_endpoints);
PG_FUNCTION_INFO_V1(vector_webhooks_duration_bounds);
PG_FUNCTION_INFO_V1(vector_webhooks_delay_bounds);
PG_FUNCTION_INFO_V1(vector_webhooks_circuit_state);
PG_FUNCTION_INFO_V1(vector_webhooks_circuit_retry_at);
PG_FUNCTION_INFO_V1(vector_webhooks_circuit_hold);
PG_FUNCTION_INFO_V1(vector_webhooks_close_circuit);
PG_FUNCTION_INFO_V1(vector_webhooks_forget_endpoint);
PG_FUNCTION_INFO_V1(vector_webhooks_retire_endpoint);
PG_FUNCTION_INFO_V1(vector_webhooks_departed_id);
PG_FUNCTION_INFO_V1(vector_webhooks_forget_tenant);
PG_FUNCTION_INFO_V1(vector_webhooks_count_at_commit);

/* Whether the current user may see the endpoint.  The list is read once for each place in a query. */
static bool
is_visible(FmgrInfo *caller, const pg_uuid_t *endpoint_id)
{
	NullableDatum *visible = caller->fn_extra;
	ArrayType *ids;

	if (visible == NULL)
	{
		MemoryContext caller_context = MemoryContextSwitchTo(caller->fn_mcxt);

		visible = palloc(sizeof(NullableDatum));
		*visible = CALL_SQL0(visible_endpoints);
		caller->fn_extra = visible;
		MemoryContextSwitchTo(caller_context);
	}
	if (visible->isnull)
		return true;

	ids = DatumGetArrayTypeP(visible->value);
	return bsearch(endpoint_id, ARR_DATA_PTR(ids), ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids)), UUID_LEN,
				   id_compare) != NULL;
}

static Datum
bucket_array(Datum *elements, int count, Oid type)
{
	return PointerGetDatum(construct_array(elements, count, type, 8, FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static Datum
cumulative_buckets(const int64 *counts, int count)
{
	Datum buckets[NUM_DURATION_BOUNDS + NUM_DELAY_BOUNDS];
	int64 total = 0;

	for (int i = 0; i < count; i++)
	{
		total += counts[i];
		buckets[i] = Int64GetDatum(total);
	}
	return bucket_array(buckets, count, INT8OID);
}

static Datum
bounds_array(const double *bounds, int count)
{
	Datum elements[NUM_DURATION_BOUNDS + NUM_DELAY_BOUNDS];

	for (int i = 0; i < count; i++)
		elements[i] = Float8GetDatum(bounds[i]);
	return bucket_array(elements, count, FLOAT8OID);
}

static void
put_entry(FunctionCallInfo fcinfo, Tracked *entry)
{
	const Breaker *breaker = &entry->throttle.breaker;
	const int64 *counters = entry->counters;
	bool closed = breaker->state == CIRCUIT_CLOSED;
	Interval cooldown = {.time = breaker->cooldown};
	Field fields[] = {
		{"endpoint_id", UUIDOID, UUIDPGetDatum(&entry->key.endpoint_id)},
		{"state", TEXTOID, CStringGetTextDatum(breaker_state_name(breaker->state))},
		{"failures", INT4OID, Int32GetDatum(breaker->failures)},
		{"cooldown", INTERVALOID, IntervalPGetDatum(&cooldown), closed},
		{"retry_at", TIMESTAMPTZOID, TimestampTzGetDatum(clock_time_of(breaker->retry_at)), closed},
		{"attempts_succeeded", INT8OID, Int64GetDatum(counters[COUNT_ATTEMPTS_SUCCEEDED])},
		{"attempts_failed", INT8OID, Int64GetDatum(counters[COUNT_ATTEMPTS_FAILED])},
		{"deliveries_succeeded", INT8OID, Int64GetDatum(counters[COUNT_DELIVERIES_SUCCEEDED])},
		{"deliveries_failed", INT8OID, Int64GetDatum(counters[COUNT_DELIVERIES_FAILED])},
		{"deliveries_cancelled", INT8OID, Int64GetDatum(counters[COUNT_DELIVERIES_CANCELLED])},
		{"times_disabled", INT8OID, Int64GetDatum(counters[COUNT_DISABLED])},
		{"duration_seconds", FLOAT8OID, Float8GetDatum((double) entry->duration_us / USECS_PER_SEC)},
		{"duration_buckets", INT8ARRAYOID, cumulative_buckets(entry->duration_buckets, NUM_DURATION_BOUNDS)},
		{"delay_seconds", FLOAT8OID, Float8GetDatum((double) counters[COUNT_DELAY_MS] / 1000)},
		{"delay_buckets", INT8ARRAYOID, cumulative_buckets(&counters[COUNT_DELAYS], NUM_DELAY_BOUNDS + 1)}};

	result_append(fcinfo, fields, lengthof(fields));
}

Datum
vector_webhooks_tracked_endpoints(PG_FUNCTION_ARGS)
{
	Tracked *entries = NULL;
	int count = shmem_is_ready() ? tracker_list(&entries) : 0;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < count; i++)
	{
		if (is_visible(fcinfo->flinfo, &entries[i].key.endpoint_id))
			put_entry(fcinfo, &entries[i]);
	}
	PG_RETURN_VOID();
}

Datum
vector_webhooks_duration_bounds(PG_FUNCTION_ARGS)
{
	return bounds_array(tracker_duration_bounds, NUM_DURATION_BOUNDS);
}

Datum
vector_webhooks_delay_bounds(PG_FUNCTION_ARGS)
{
	return bounds_array(tracker_delay_bounds, NUM_DELAY_BOUNDS);
}

/* The throttle of the endpoint in the first argument.  One that the user may not see reads as unused. */
static Throttle
visible_throttle(FunctionCallInfo fcinfo)
{
	Throttle unused = {0};
	Throttle throttle =
		shmem_is_ready() && !PG_ARGISNULL(0) ? tracker_read_throttle(PG_GETARG_UUID_P(0), &unused) : unused;
	bool tells = throttle.breaker.state != CIRCUIT_CLOSED || throttle.breaker.held_until != 0 ||
				 throttle.rate.last_turn != 0 || throttle.tenant_turn != 0;

	return tells && is_visible(fcinfo->flinfo, PG_GETARG_UUID_P(0)) ? throttle : unused;
}

Datum
vector_webhooks_circuit_state(PG_FUNCTION_ARGS)
{
	return CStringGetTextDatum(breaker_state_name(visible_throttle(fcinfo).breaker.state));
}

Datum
vector_webhooks_circuit_retry_at(PG_FUNCTION_ARGS)
{
	Breaker breaker = visible_throttle(fcinfo).breaker;
	int64 at = Max(breaker.held_until, breaker.state == CIRCUIT_CLOSED ? 0 : breaker.retry_at);

	if (at <= clock_now())
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(clock_time_of(at));
}

/* All but the probe wait behind a circuit that is not closed, so this asks as if one were in flight. */
Datum
vector_webhooks_circuit_hold(PG_FUNCTION_ARGS)
{
	Throttle throttle = visible_throttle(fcinfo);
	Limits limits = {.breaker.threshold = settings.breaker_threshold};
	Hold hold;

	if (PG_NARGS() > 1)
	{
		limits.paused_until = PG_ARGISNULL(1) ? 0 : clock_instant_of(PG_GETARG_TIMESTAMPTZ(1));
		limits.tenant_paused_until = PG_ARGISNULL(2) ? 0 : clock_instant_of(PG_GETARG_TIMESTAMPTZ(2));
		limits.rate = PG_ARGISNULL(3) ? 0 : PG_GETARG_FLOAT8(3);
		limits.tenant_rate = PG_ARGISNULL(4) ? 0 : PG_GETARG_FLOAT8(4);
	}
	hold = hold_find(&limits, &throttle, true, clock_now(), TURN_PATIENCE_US);
	if (hold.reason == NULL)
		PG_RETURN_NULL();
	return CStringGetTextDatum(hold.reason);
}

Datum
vector_webhooks_close_circuit(PG_FUNCTION_ARGS)
{
	/* The last release declares one argument. */
	PG_RETURN_BOOL(tracker_close_circuit(PG_GETARG_UUID_P(0), PG_NARGS() > 1 && PG_GETARG_BOOL(1)));
}

Datum
vector_webhooks_forget_endpoint(PG_FUNCTION_ARGS)
{
	tracker_forget(PG_GETARG_UUID_P(0));
	PG_RETURN_VOID();
}

Datum
vector_webhooks_retire_endpoint(PG_FUNCTION_ARGS)
{
	tracker_retire(PG_GETARG_UUID_P(0), tenant_key(value_text(PG_GETARG_DATUM(1))));
	PG_RETURN_VOID();
}

Datum
vector_webhooks_departed_id(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	*id = tracker_departed_id(tenant_key(value_text(PG_GETARG_DATUM(0))));
	PG_RETURN_UUID_P(id);
}

Datum
vector_webhooks_forget_tenant(PG_FUNCTION_ARGS)
{
	uint64 key = tenant_key(value_text(PG_GETARG_DATUM(0)));

	tenant_rates_forget(key);
	tracker_forget_tenant(key);
	PG_RETURN_VOID();
}

Datum
vector_webhooks_count_at_commit(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_INT64(1) > 0)
		wakeup_count(PG_GETARG_UUID_P(0), COUNT_DELIVERIES_CANCELLED, PG_GETARG_INT64(1));
	if (PG_GETARG_INT64(2) > 0)
		wakeup_count(PG_GETARG_UUID_P(0), COUNT_DISABLED, PG_GETARG_INT64(2));
	PG_RETURN_VOID();
}

/*
 * features.c
 *		Counting the requests of a feature, and asking whether it is on.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "args/input.h"
#include "args/level.h"
#include "args/result.h"
#include "base/compat.h"
#include "features/feature_table.h"
#include "shmem/registry.h"
#include "shmem/shmem.h"
#include "store/calls.h"
#include "store/values.h"

#define MAX_QUOTED_NAME 100
#define SWEEP_INTERVAL_MS 1000

/* Takes a statement's rows and keeps the first, so that a large result needs no memory. */
typedef struct FirstRow
{
	DestReceiver receiver;
	MemoryContext context;
	TupleDesc columns;
	HeapTuple tuple;
} FirstRow;

static bool features_changed;

PG_FUNCTION_INFO_V1(vector_webhooks_feature_record);
PG_FUNCTION_INFO_V1(vector_webhooks_feature_enabled);
PG_FUNCTION_INFO_V1(vector_webhooks_feature_perform);
PG_FUNCTION_INFO_V1(vector_webhooks_feature_state);
PG_FUNCTION_INFO_V1(vector_webhooks_features_changed);

static Datum
required_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	input_require(name, PG_ARGISNULL(number));
	return PG_GETARG_DATUM(number);
}

/* Find the feature that the first argument names. */
static void
find_feature(const char *function, FunctionCallInfo fcinfo, FeatureDefinition *definition)
{
	const char *name = TextDatumGetCString(required_argument(fcinfo, 0, "name"));

	level_require(function);
	shmem_require();
	if (!feature_table_find(name, definition))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("feature \"%.*s\" does not exist", pg_mbcliplen(name, (int) strlen(name), MAX_QUOTED_NAME), name),
			errhint("Create it with vector_feature_create, or look it up in vector_features."));
}

/* A standby has no worker to free old counters, so a backend that lacks room does it, at most once a second. */
static void
make_room(void)
{
	static TimestampTz swept_at;
	TimestampTz now = GetCurrentTimestamp();

	if (TimestampDifferenceExceeds(swept_at, now, SWEEP_INTERVAL_MS))
	{
		swept_at = now;
		feature_table_sweep();
	}
}

/* Returns whether the feature is still on.  A full table must not fail the application. */
static bool
count_request(const Feature *feature, bool failed)
{
	static bool warned;
	FeatureState state;

	if (features_count(feature, failed, &state))
		return !state.off;

	make_room();
	if (!features_count(feature, failed, &state) && !warned)
	{
		warned = true;
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("there is no room to count the requests of another feature, so it cannot trip"),
				errhint("Drop unused features, or raise vector.max_features and restart the server."));
	}
	return !state.off;
}

/* Whether an error is a failure of the feature.  Without a list of errors, any but a cancel is. */
static bool
error_counts(const FeatureDefinition *definition, int sqlstate)
{
	for (int i = 0; i < definition->num_errors; i++)
		if (definition->errors[i] == sqlstate || definition->errors[i] == ERRCODE_TO_CATEGORY(sqlstate))
			return true;
	return definition->num_errors == 0 && sqlstate != ERRCODE_QUERY_CANCELED;
}

/* Of several statements, the last that returns rows gives the result. */
static void
first_row_startup(DestReceiver *self, int operation, TupleDesc columns)
{
	((FirstRow *) self)->tuple = NULL;
}

static bool
first_row_receive(TupleTableSlot *slot, DestReceiver *self)
{
	FirstRow *first = (FirstRow *) self;

	if (first->tuple == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(first->context);

		first->columns = CreateTupleDescCopy(slot->tts_tupleDescriptor);
		first->tuple = ExecCopySlotHeapTuple(slot);
		MemoryContextSwitchTo(previous);
	}
	return true;
}

static void
first_row_finish(DestReceiver *self)
{
}

/* A single column gives its value, and several give an object. */
static NullableDatum
row_to_jsonb(HeapTuple tuple, TupleDesc columns)
{
	NullableDatum value = ARG_NULL;
	Oid type = RECORDOID;

	if (columns->natts == 1)
	{
		type = TupleDescAttr(columns, 0)->atttypid;
		value.value = heap_getattr(tuple, 1, columns, &value.isnull);
	}
	else
		value = ARG(heap_copy_tuple_as_datum(tuple, BlessTupleDesc(columns)));
	if (value.isnull || type == VOIDOID)
		return ARG_NULL;

	if (SPI_execute_with_args("SELECT pg_catalog.to_jsonb($1)", 1, &type, &value.value, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not convert the statement's result to jsonb");
	value.value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &value.isnull);
	return value.isnull ? ARG_NULL : ARG(SPI_datumTransfer(value.value, false, -1));
}

static NullableDatum
execute_statement(const char *statement)
{
	FirstRow first = {
		.receiver = {first_row_receive, first_row_startup, first_row_finish, first_row_finish, DestTuplestore},
		.context = CurrentMemoryContext};
	SPIExecuteOptions options = {.dest = &first.receiver};
	NullableDatum result = ARG_NULL;
	int status;

	SPI_connect();
	status = SPI_execute_extended(statement, &options);
	if (status < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("vector_feature_perform cannot run transaction commands, or COPY to or from the client"),
				errhint("Run the statement yourself, and report its outcome with vector_feature_record."));
	if (first.tuple != NULL)
		result = row_to_jsonb(first.tuple, first.columns);
	SPI_finish();
	return result;
}

Datum
vector_webhooks_feature_record(PG_FUNCTION_ARGS)
{
	FeatureDefinition definition;

	find_feature("vector_feature_record", fcinfo, &definition);
	PG_RETURN_BOOL(count_request(&definition.feature, !DatumGetBool(required_argument(fcinfo, 1, "success"))));
}

Datum
vector_webhooks_feature_enabled(PG_FUNCTION_ARGS)
{
	FeatureDefinition definition;

	find_feature("vector_feature_enabled", fcinfo, &definition);
	PG_RETURN_BOOL(!features_read(&definition.feature).off);
}

Datum
vector_webhooks_feature_perform(PG_FUNCTION_ARGS)
{
	const char *statement = TextDatumGetCString(required_argument(fcinfo, 1, "statement"));
	FeatureDefinition definition;
	NullableDatum result;

	find_feature("vector_feature_perform", fcinfo, &definition);

	/* After an error it is too late to read tables. */
	if (features_table_is_full())
		make_room();

	PG_TRY();
	{
		result = execute_statement(statement);
	}
	PG_CATCH();
	{
		FeatureState state;

		features_count(&definition.feature, error_counts(&definition, geterrcode()), &state);
		PG_RE_THROW();
	}
	PG_END_TRY();

	count_request(&definition.feature, false);
	fcinfo->isnull = result.isnull;
	return result.value;
}

Datum
vector_webhooks_feature_state(PG_FUNCTION_ARGS)
{
	Feature feature = {.generation = *DatumGetUUIDP(required_argument(fcinfo, 0, "generation")),
					   .rules.cooldown = PG_ARGISNULL(1) ? 0 : value_microseconds(PG_GETARG_INTERVAL_P(1)),
					   .stored_trip = PG_ARGISNULL(2) ? 0 : PG_GETARG_TIMESTAMPTZ(2)};
	FeatureState state;

	shmem_require();
	state = features_read(&feature);
	return result_row(fcinfo,
					  (Field[]){{"enabled", BOOLOID, BoolGetDatum(!state.off)},
								{"requests", INT4OID, Int32GetDatum(state.counts.requests)},
								{"failures", INT4OID, Int32GetDatum(state.counts.failures)},
								{"tripped_at", TIMESTAMPTZOID, TimestampTzGetDatum(state.tripped_at), !state.off}},
					  4);
}

/* Whichever way the transaction ended, the worker may have counters to free or a trip to store. */
static void
handle_transaction_end(XactEvent event, void *argument)
{
	if (features_changed && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT))
	{
		features_changed = false;
		registry_wake_for_trips();
	}
}

Datum
vector_webhooks_features_changed(PG_FUNCTION_ARGS)
{
	static bool registered;

	shmem_require();
	if (!registered)
		RegisterXactCallback(handle_transaction_end, NULL);
	registered = true;
	features_changed = true;
	feature_table_invalidate();

	/* This backend takes its own invalidations only at the end of a command. */
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

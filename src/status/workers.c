/*
 * workers.c
 *		Seeing, waking and dismissing the workers, for SQL.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/pg_lsn.h"
#include "utils/wait_event.h"

#include "args/input.h"
#include "args/level.h"
#include "args/result.h"
#include "settings.h"
#include "shmem/features.h"
#include "shmem/shmem.h"
#include "shmem/wakeup.h"
#include "store/calls.h"
#include "store/catalog.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_wake_launcher);
PG_FUNCTION_INFO_V1(vector_webhooks_wake);
PG_FUNCTION_INFO_V1(vector_webhooks_wake_all);
PG_FUNCTION_INFO_V1(vector_webhooks_awaited_lsn);
PG_FUNCTION_INFO_V1(vector_webhooks_wake_side_worker);
PG_FUNCTION_INFO_V1(vector_webhooks_workers);
PG_FUNCTION_INFO_V1(vector_webhooks_server_state);
PG_FUNCTION_INFO_V1(vector_webhooks_disconnect);

/* Only the install script calls this, so anything in shared memory is left from a dropped extension. */
Datum
vector_webhooks_wake_launcher(PG_FUNCTION_ARGS)
{
	wakeup_launcher();
	tracker_forget_database(MyDatabaseId);
	features_forget_database(MyDatabaseId);
	PG_RETURN_VOID();
}

Datum
vector_webhooks_wake(PG_FUNCTION_ARGS)
{
	wakeup_endpoint(PG_GETARG_UUID_P(0), PG_GETARG_TIMESTAMPTZ(1));
	PG_RETURN_VOID();
}

Datum
vector_webhooks_wake_all(PG_FUNCTION_ARGS)
{
	wakeup_all_endpoints();
	PG_RETURN_VOID();
}

Datum
vector_webhooks_wake_side_worker(PG_FUNCTION_ARGS)
{
	for (WorkerKind kind = WORKER_ALERTS; kind < NUM_WORKER_KINDS; kind++)
	{
		if (text_equals(value_text(PG_GETARG_DATUM(0)), span_of(worker_kind_names[kind])))
			wakeup_side_worker(kind);
	}
	PG_RETURN_VOID();
}

static const char *
state_of(const WorkerStatus *worker)
{
	if (worker->stopping)
		return "stopping";
	if (!catalog_is_current())
		return "waiting for update";
	if (!settings.enabled)
		return "switched off";
	return worker->in_flight > 0 ? "busy" : "idle";
}

Datum
vector_webhooks_workers(PG_FUNCTION_ARGS)
{
	WorkerStatus *workers = NULL;
	bool sees_all_tenants = CALL_SQL0(visible_endpoints).isnull;
	int count = sees_all_tenants && shmem_is_ready() ? registry_list_workers(MyDatabaseId, &workers) : 0;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < count; i++)
	{
		const WorkerStatus *worker = &workers[i];
		Field fields[] = {
			{"pid", INT4OID, Int32GetDatum(worker->pid)},
			{"kind", TEXTOID, CStringGetTextDatum(worker_kind_names[worker->job.kind])},
			{"state", TEXTOID, CStringGetTextDatum(state_of(worker))},
			{"started_at", TIMESTAMPTZOID, TimestampTzGetDatum(worker->started_at)},
			{"heartbeat_at", TIMESTAMPTZOID, TimestampTzGetDatum(worker->heartbeat_at)},
			{"in_flight", INT4OID, Int32GetDatum(worker->in_flight)},
			{"last_error", TEXTOID, CStringGetTextDatum(worker->last_error), worker->last_error[0] == '\0'},
			{"capacity", INT4OID, Int32GetDatum(worker->capacity), worker->capacity == 0},
			{"busy", FLOAT8OID, Float8GetDatum(rint(worker->busy * 1000) / 1000), !worker->knows_busy}};

		result_append(fcinfo, fields, lengthof(fields));
	}
	PG_RETURN_VOID();
}

/* The furthest position that a worker waits for a synchronous standby to confirm.  Null if none waits. */
Datum
vector_webhooks_awaited_lsn(PG_FUNCTION_ARGS)
{
	WorkerStatus *workers = NULL;
	int count = shmem_is_ready() ? registry_list_workers(MyDatabaseId, &workers) : 0;
	XLogRecPtr awaited = InvalidXLogRecPtr;

	for (int i = 0; i < count; i++)
		awaited = Max(awaited, workers[i].awaited_lsn);
	if (XLogRecPtrIsInvalid(awaited))
		PG_RETURN_NULL();
	PG_RETURN_LSN(awaited);
}

Datum
vector_webhooks_server_state(PG_FUNCTION_ARGS)
{
	DatabaseStatus status = {0};
	bool ready = shmem_is_ready();
	bool known = ready && registry_database_status(MyDatabaseId, &status);
	const char *last_error = status.last_error[WORKER_DELIVERY];
	Field fields[] = {{"preloaded", BOOLOID, BoolGetDatum(ready)},
					  {"launcher_running", BOOLOID, BoolGetDatum(ready && registry_launcher_is_running())},
					  {"out_of_slots", BOOLOID, BoolGetDatum(status.out_of_slots)},
					  {"out_of_databases", BOOLOID, BoolGetDatum(ready && !known && registry_is_full())},
					  {"endpoint_table_full", BOOLOID, BoolGetDatum(ready && tracker_is_full())},
					  {"feature_table_full", BOOLOID, BoolGetDatum(ready && features_table_is_full())},
					  {"disconnected_until", TIMESTAMPTZOID,
					   TimestampTzGetDatum(clock_time_of(status.disconnected_until)),
					   status.disconnected_until <= clock_now()},
					  {"last_error", TEXTOID, CStringGetTextDatum(last_error), last_error[0] == '\0'}};

	/* The database may be a fresh copy that the launcher has yet to come across. */
	if (ready && !known)
		registry_announce();

	return result_row(fcinfo, fields, lengthof(fields));
}

/* Returns once the workers have recorded their requests in flight and left. */
Datum
vector_webhooks_disconnect(PG_FUNCTION_ARGS)
{
	WorkerStatus *workers;
	Instant until;
	int64 duration;

	level_require("vector_disconnect");
	input_require("duration", PG_ARGISNULL(0));
	duration = value_microseconds(PG_GETARG_INTERVAL_P(0));
	if (duration < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("duration must not be negative"),
				errhint("Pass '0' to let the workers come back now."));

	until = clock_now() + duration;
	registry_disconnect(until);
	while (clock_now() < until && registry_list_workers(MyDatabaseId, &workers) > 0)
	{
		pfree(workers);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_VOID();
}

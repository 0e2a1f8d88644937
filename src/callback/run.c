/*
 * run.c
 *		Calling a user's function in a subtransaction, with that user's rights.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "args/result.h"
#include "base/compat.h"
#include "callback/callback.h"
#include "callback/deadline.h"
#include "callback/role.h"
#include "settings.h"
#include "store/calls.h"
#include "store/subtransaction.h"

#define MAX_ERROR_BYTES 1000

typedef struct Call
{
	Callback callback;
	Oid argument_type;
	Datum argument;
	NullableDatum result;
	bool timed_out;
} Call;

PG_FUNCTION_INFO_V1(vector_webhooks_run_callback);

static NullableDatum
call_function(const Callback *callback, Oid argument_type, Datum argument)
{
	ConstraintsSetStmt all_immediate = {.type = T_ConstraintsSetStmt, .constraints = NIL, .deferred = false};
	NullableDatum result = ARG_NULL;
	int worker_guc_level = NewGUCNestLevel();
	SavedRole saved;
	char *query;

	/* The function gets the database's settings, not those that suit the worker's own queries. */
	ResetAllOptions();

	/* PostgreSQL refuses to defer a trigger in a restricted operation, so have them all fire at once. */
	AfterTriggerSetState(&all_immediate);

	saved = role_assume(callback->role, callback->search_path);
	query = psprintf("SELECT %s($1)", callback_resolve(callback, argument_type));

	SPI_connect();
	if (SPI_execute_with_args(query, 1, &argument_type, &argument, NULL, false, 0) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "could not call function %s", callback->function);
	if (callback->returns_jsonb && SPI_gettypeid(SPI_tuptable->tupdesc, 1) == JSONBOID)
	{
		result.value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &result.isnull);
		if (!result.isnull)
			result.value = SPI_datumTransfer(PointerGetDatum(PG_DETOAST_DATUM(result.value)), false, -1);
	}
	SPI_finish();

	role_restore(&saved);
	AtEOXact_GUC(false, worker_guc_level);
	role_drop_objects();
	return result;
}

static void
call_in_time(void *argument)
{
	Call *call = argument;

	deadline_start();
	PG_TRY();
	{
		call->result = call_function(&call->callback, call->argument_type, call->argument);
	}
	PG_FINALLY();
	{
		call->timed_out = deadline_stop();
	}
	PG_END_TRY();

	/* A function that caught the cancel and returned has done only part of its work. */
	if (call->timed_out)
		elog(ERROR, "function timed out");
}

static Datum
describe_failure(const Call *call, const ErrorData *error)
{
	const char *message = error->message;

	if (call->timed_out)
		message = psprintf("function %s did not finish within vector.function_timeout (%d ms)", call->callback.function,
						   settings.function_timeout_ms);
	return PointerGetDatum(
		cstring_to_text_with_len(message, pg_mbcliplen(message, (int) strlen(message), MAX_ERROR_BYTES)));
}

Datum
vector_webhooks_run_callback(PG_FUNCTION_ARGS)
{
	Call call = {.callback = callback_from_jsonb(PG_GETARG_JSONB_P(0)),
				 .argument_type = get_fn_expr_argtype(fcinfo->flinfo, 1),
				 .argument = PG_GETARG_DATUM(1)};
	ErrorData *error = subtransaction_try(call_in_time, &call);
	Field fields[] = {{"result", JSONBOID, call.result.value, error != NULL || call.result.isnull},
					  {"error", TEXTOID, error != NULL ? describe_failure(&call, error) : 0, error == NULL}};

	role_reset_session();
	return result_row(fcinfo, fields, lengthof(fields));
}

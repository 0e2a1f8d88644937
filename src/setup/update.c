/*
 * update.c
 *		What the install and update scripts need, and what only an earlier release's SQL calls.
 *
 * Between a restart and ALTER EXTENSION UPDATE this library serves the old
 * declarations.  So no symbol that a release has used is ever removed, or
 * given other arguments.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "callback/callback.h"
#include "store/calls.h"
#include "store/catalog.h"

PG_FUNCTION_INFO_V1(vector_webhooks_run_as_user);
PG_FUNCTION_INFO_V1(vector_webhooks_stamp);
PG_FUNCTION_INFO_V1(vector_webhooks_pass_caller);

/* Run a statement as if no extension script were running. */
Datum
vector_webhooks_run_as_user(PG_FUNCTION_ARGS)
{
	bool was_creating = creating_extension;

	creating_extension = false;
	PG_TRY();
	{
		SPI_connect();
		if (SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0) < 0)
			elog(ERROR, "could not run a statement of the update");
		SPI_finish();
	}
	PG_FINALLY();
	{
		creating_extension = was_creating;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}

/* 0.1.0's name for this_database(). */
Datum
vector_webhooks_stamp(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(catalog_this_database());
}

/* In 0.1.0, vector_<name>(...) calls vector_internal.<name>(caller, ...). */
Datum
vector_webhooks_pass_caller(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(call, FUNC_MAX_ARGS + 1);
	const char *name = get_func_name(fcinfo->flinfo->fn_oid);
	Oid types[FUNC_MAX_ARGS + 1] = {JSONBOID};
	Oid *own_types;
	int nargs;
	Oid result_type = get_func_signature(fcinfo->flinfo->fn_oid, &own_types, &nargs);
	FmgrInfo info;
	Datum result;

	memcpy(&types[1], own_types, nargs * sizeof(Oid));
	fmgr_info(calls_find(name + Min(strlen(name), strlen("vector_")), types, nargs + 1, result_type, false), &info);
	InitFunctionCallInfoData(*call, &info, nargs + 1, PG_GET_COLLATION(), NULL, NULL);
	call->args[0] = ARG(callback_describe_caller(GetUserId(), namespace_search_path));
	memcpy(&call->args[1], fcinfo->args, nargs * sizeof(NullableDatum));
	result = FunctionCallInvoke(call);
	fcinfo->isnull = call->isnull;
	return result;
}

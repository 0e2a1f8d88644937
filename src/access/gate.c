/*
 * gate.c
 *		The way in to the public functions that are written in SQL.
 *
 * Each vector_<name>() is declared as vector_webhooks_enter, which calls the
 * function of the same name and signature in vector_internal.  The gate does
 * what that cannot: it remembers who called before SECURITY DEFINER hides it,
 * it holds a manager to its tenants, and it keeps our own call stack out of the
 * errors that users are meant to see.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "access/gate.h"
#include "access/manager.h"
#include "base/compat.h"
#include "callback/callback.h"
#include "store/calls.h"

/* What a public function leads to. */
typedef struct Target
{
	FmgrInfo function;
	char *name;
	bool is_definer;
	int tenant_argument; /* -1 if it takes none */
} Target;

static GateCall *current_call;

PG_FUNCTION_INFO_V1(vector_webhooks_enter);
PG_FUNCTION_INFO_V1(vector_webhooks_caller);

static int
find_tenant_argument(HeapTuple function)
{
	Oid *types;
	char **names;
	char *modes;
	int count = get_func_arg_info(function, &types, &names, &modes);
	int input = 0;

	for (int i = 0; names != NULL && i < count; i++)
	{
		if (modes != NULL && (modes[i] == PROARGMODE_OUT || modes[i] == PROARGMODE_TABLE))
			continue;
		if (types[i] == TEXTOID && strcmp(names[i], "tenant") == 0)
			return input;
		input++;
	}
	return -1;
}

static Target *
find_target(FmgrInfo *public)
{
	Target *target = MemoryContextAlloc(public->fn_mcxt, sizeof(Target));
	Oid *types;
	int nargs;
	Oid result_type = get_func_signature(public->fn_oid, &types, &nargs);
	HeapTuple tuple;

	target->name = MemoryContextStrdup(public->fn_mcxt, get_func_name(public->fn_oid));
	fmgr_info_cxt(calls_find(target->name, types, nargs, result_type, public->fn_retset), &target->function,
				  public->fn_mcxt);
	target->function.fn_expr = public->fn_expr;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(target->function.fn_oid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", target->function.fn_oid);
	target->is_definer = ((Form_pg_proc) GETSTRUCT(tuple))->prosecdef;
	target->tenant_argument = find_tenant_argument(tuple);
	ReleaseSysCache(tuple);
	return target;
}

/*
 * An error with a hint was written for users, and one about a value's form or size is about their input.
 * Any other keeps its context, which a bug report needs.
 */
static void
rethrow_without_our_context(void)
{
	ErrorData *error = CopyErrorData();
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (error->hint == NULL && category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		PG_RE_THROW();
	FlushErrorState();
	error->context = GetErrorContextStack();
	ReThrowError(error);
}

Datum
vector_webhooks_enter(PG_FUNCTION_ARGS)
{
	MemoryContext caller_context = CurrentMemoryContext;
	FmgrInfo *public = fcinfo->flinfo;
	GateCall *outer = current_call;
	GateCall this = {.role = GetUserId(), .search_path = pstrdup(namespace_search_path)};
	Target *target = public->fn_extra != NULL ? public->fn_extra : find_target(public);
	volatile Datum result = 0;

	public->fn_extra = target;
	fcinfo->flinfo = &target->function;
	current_call = &this;
	PG_TRY();
	{
		if (target->tenant_argument >= 0)
			this.as_manager = manager_admit(target->name, target->is_definer, fcinfo->args[target->tenant_argument]);
		result = FunctionCallInvoke(fcinfo);
	}
	PG_CATCH();
	{
		current_call = outer;
		fcinfo->flinfo = public;
		MemoryContextSwitchTo(caller_context);
		rethrow_without_our_context();
	}
	PG_END_TRY();
	current_call = outer;
	fcinfo->flinfo = public;
	return result;
}

GateCall *
gate_current_call(void)
{
	return current_call;
}

Datum
gate_caller(void)
{
	if (current_call == NULL)
		return callback_describe_caller(GetUserId(), namespace_search_path);
	return callback_describe_caller(current_call->role, current_call->search_path);
}

Datum
vector_webhooks_caller(PG_FUNCTION_ARGS)
{
	return gate_caller();
}

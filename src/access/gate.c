/*
 * gate.c
 *		The way in to the public functions that are written in SQL.
 *
 * Each vector_<name>() is declared as vector_webhooks_enter, which calls the
 * function of the same name and signature in vector_internal.  The gate does
 * what that cannot: it remembers who called before SECURITY DEFINER hides it,
 * it asks for a level, it tells a null from an argument that was left out, it
 * holds a manager to its tenants, and it keeps our own call stack out of the
 * errors that users see.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "access/arguments.h"
#include "access/gate.h"
#include "args/level.h"
#include "base/compat.h"
#include "callback/callback.h"
#include "store/calls.h"

/* What a public function leads to. */
typedef struct Target
{
	FmgrInfo function;
	char *name;
	bool is_definer;
	Arguments *arguments;
} Target;

static GateCall *current_call;

PG_FUNCTION_INFO_V1(vector_webhooks_enter);
PG_FUNCTION_INFO_V1(vector_webhooks_caller);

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
	ReleaseSysCache(tuple);
	target->arguments = arguments_describe(public->fn_oid, public->fn_mcxt);
	return target;
}

/*
 * An error with a hint was written for users, and one about a value's form or size is about their input.
 * Any other keeps its context, which a bug report needs.
 */
static void
rethrow_without_our_context(bool hide_statement)
{
	ErrorData *error = CopyErrorData();
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (error->hint == NULL && category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		PG_RE_THROW();
	FlushErrorState();
	error->context = GetErrorContextStack();
	error->hide_stmt |= hide_statement;
	ReThrowError(error);
}

/* Raise an error unless the current user may name this tenant in this call.  True if it may only as a manager. */
static bool
admit(const char *function, bool is_definer, NullableDatum tenant)
{
	return !superuser() && DatumGetBool(CALL_SQL(admit, ARG(ObjectIdGetDatum(GetUserId())), ARG_TEXT(function),
												 ARG(BoolGetDatum(is_definer)), tenant)
											.value);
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
	volatile bool admitted = false;

	/* The executor fills in constant arguments only once, so they are changed in a copy. */
	LOCAL_FCINFO(inner, FUNC_MAX_ARGS);

	public->fn_extra = target;
	memcpy(inner, fcinfo, SizeForFunctionCallInfo(fcinfo->nargs));
	inner->flinfo = &target->function;
	current_call = &this;
	PG_TRY();
	{
		const NullableDatum *tenant;

		level_require(target->name);
		tenant = arguments_translate(target->arguments, inner->args);
		if (tenant != NULL)
			this.as_manager = admit(target->name, target->is_definer, *tenant);
		admitted = true;
		result = FunctionCallInvoke(inner);
	}
	PG_CATCH();
	{
		current_call = outer;
		MemoryContextSwitchTo(caller_context);
		/* Only the function itself knows whether its statement may hold a secret. */
		rethrow_without_our_context(!admitted);
	}
	PG_END_TRY();
	current_call = outer;
	fcinfo->isnull = inner->isnull;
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

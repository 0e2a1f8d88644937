/*
 * arguments.c
 *		Telling a null from an argument that was left out.  The rules are in sql/extension/access/arguments.sql.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/syscache.h"
#include "utils/uuid.h"

#include "access/arguments.h"
#include "args/input.h"
#include "base/compat.h"
#include "store/store.h"

typedef struct Argument
{
	const char *name;
	bool is_text;
	Datum for_all; /* the default of one that narrows the call, or else 0 */
} Argument;

struct Arguments
{
	int count;
	int tenant; /* -1 if there is none */
	Argument each[FLEXIBLE_ARRAY_MEMBER];
};

PG_FUNCTION_INFO_V1(vector_webhooks_any_text);

/*
 * Too long for a tenant or an actor.  It holds the database's random token, so that a
 * customer who may choose the name of their tenant cannot choose this one.
 */
Datum
vector_webhooks_any_text(PG_FUNCTION_ARGS)
{
	return CStringGetTextDatum(psprintf("all %0*llx", MAX_TENANT_BYTES, (unsigned long long) store_this_database()));
}

/* The only texts and ids whose default is a function of no arguments are those that narrow a call. */
static Datum
value_for_all(Node *expression, Oid type)
{
	if ((type != TEXTOID && type != UUIDOID) || !IsA(expression, FuncExpr) || ((FuncExpr *) expression)->args != NIL)
		return 0;
	return OidFunctionCall0(((FuncExpr *) expression)->funcid);
}

static List *
defaults_of(HeapTuple function)
{
	bool is_null;
	Datum defaults = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proargdefaults, &is_null);

	return is_null ? NIL : stringToNode(TextDatumGetCString(defaults));
}

static Arguments *
describe(HeapTuple function, MemoryContext context)
{
	int inputs = ((Form_pg_proc) GETSTRUCT(function))->pronargs;
	Arguments *arguments = MemoryContextAllocZero(context, offsetof(Arguments, each) + inputs * sizeof(Argument));
	List *defaults = defaults_of(function);
	int required = inputs - list_length(defaults);
	Oid *types;
	char **names;
	char *modes;
	int count = get_func_arg_info(function, &types, &names, &modes);

	arguments->tenant = -1;
	for (int i = 0; names != NULL && i < count; i++)
	{
		int input = arguments->count;
		Argument *argument = &arguments->each[input];
		Datum for_all;

		if (modes != NULL && (modes[i] == PROARGMODE_OUT || modes[i] == PROARGMODE_TABLE))
			continue;
		arguments->count++;
		argument->is_text = types[i] == TEXTOID;
		if (argument->is_text && strcmp(names[i], "tenant") == 0)
			arguments->tenant = input;

		for_all = input < required ? 0 : value_for_all(list_nth(defaults, input - required), types[i]);
		if (for_all != 0)
		{
			MemoryContext caller_context = MemoryContextSwitchTo(context);

			argument->name = pstrdup(names[i]);
			argument->for_all = datumCopy(for_all, false, argument->is_text ? -1 : UUID_LEN);
			MemoryContextSwitchTo(caller_context);
		}
	}
	return arguments;
}

Arguments *
arguments_describe(Oid public_function, MemoryContext context)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(public_function));
	Arguments *arguments;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", public_function);
	arguments = describe(function, context);
	ReleaseSysCache(function);
	return arguments;
}

static NullableDatum
translate_one(const Argument *argument, bool is_tenant, NullableDatum given)
{
	if (argument->for_all != 0 && given.isnull)
	{
		if (!is_tenant)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", argument->name),
					errhint("Pass a value, or leave %s out for all of them.", argument->name));
		return (NullableDatum){.value = CStringGetTextDatum("")};
	}
	if (argument->for_all != 0 &&
		datum_image_eq(given.value, argument->for_all, false, argument->is_text ? -1 : UUID_LEN))
		return (NullableDatum){.isnull = true};
	if (is_tenant && !given.isnull)
		input_check_tenant(given.value);
	return given;
}

const NullableDatum *
arguments_translate(const Arguments *arguments, NullableDatum *args)
{
	for (int i = 0; i < arguments->count; i++)
		args[i] = translate_one(&arguments->each[i], i == arguments->tenant, args[i]);
	return arguments->tenant >= 0 ? &args[arguments->tenant] : NULL;
}

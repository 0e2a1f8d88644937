/*
 * callback.c
 *		Describing a user's function by names, and finding it again.
 *
 * run.c calls it.  See also sql/extension/tasks/callbacks.sql.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "callback/callback.h"
#include "callback/role.h"

#define MAX_NAME_BYTES 300

PG_FUNCTION_INFO_V1(vector_webhooks_make_callback);

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *string)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = unconstify(char *, string);
	value.val.string.len = (int) strlen(string);
	pushJsonbValue(state, token, &value);
}

static Datum
callback_to_jsonb(const Callback *callback)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	push_string(&state, WJB_KEY, "role");
	push_string(&state, WJB_VALUE, callback->role);
	push_string(&state, WJB_KEY, "search_path");
	push_string(&state, WJB_VALUE, callback->search_path);
	if (callback->function != NULL)
	{
		JsonbValue flag = {.type = jbvBool, .val.boolean = callback->returns_jsonb};

		push_string(&state, WJB_KEY, "function");
		push_string(&state, WJB_VALUE, callback->function);
		push_string(&state, WJB_KEY, "returns_jsonb");
		pushJsonbValue(&state, WJB_VALUE, &flag);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

static JsonbValue *
get_field(Jsonb *object, const char *key, enum jbvType type)
{
	JsonbValue *value = NULL;

	if (JB_ROOT_IS_OBJECT(object))
		value = getKeyJsonValueFromContainer(&object->root, key, (int) strlen(key), NULL);
	if (value == NULL || value->type != type)
		elog(ERROR, "callback lacks a valid \"%s\"", key);
	return value;
}

static char *
get_string(Jsonb *object, const char *key)
{
	JsonbValue *value = get_field(object, key, jbvString);

	return pnstrdup(value->val.string.val, value->val.string.len);
}

Callback
callback_from_jsonb(Jsonb *stored)
{
	return (Callback){.role = get_string(stored, "role"),
					  .search_path = get_string(stored, "search_path"),
					  .function = get_string(stored, "function"),
					  .returns_jsonb = get_field(stored, "returns_jsonb", jbvBool)->val.boolean};
}

char *
callback_resolve(const Callback *callback, Oid argument_type)
{
	const char *type_name = format_type_be(argument_type);
	List *names = textToQualifiedNameList(cstring_to_text(callback->function));
	Oid function = LookupFuncName(names, 1, &argument_type, true);
	Oid result_type;
	char *name;

	if (!OidIsValid(function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("function %s(%s) does not exist", callback->function, type_name),
				errhint("Create a function that takes one %s argument, or put its schema before its name.", type_name));

	name = quote_qualified_identifier(get_namespace_name(get_func_namespace(function)), get_func_name(function));
	result_type = get_func_rettype(function);

	if (isAnyTempNamespace(get_func_namespace(function)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("function %s is temporary, so a background worker cannot call it", callback->function),
				errhint("Create it in an ordinary schema."));
	if (get_func_prokind(function) != PROKIND_FUNCTION || get_func_retset(function))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("%s is not a plain function", name),
				errhint("Wrap it in a function that returns one value, or void."));
	if (callback->returns_jsonb && result_type != JSONBOID && result_type != VOIDOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("function %s returns %s, not jsonb", name, format_type_be(result_type)),
				errhint("Declare it RETURNS jsonb, or RETURNS void if it has no result."));
	if (FUNCTION_ACLCHECK(function, GetUserId()) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" may not execute function %s", callback->role, name),
				errhint("Have its owner run GRANT EXECUTE ON FUNCTION %s(%s) TO %s.", name, type_name,
						quote_identifier(callback->role)));
	return name;
}

Datum
callback_describe_caller(Oid role, const char *search_path)
{
	Callback caller = {.role = GetUserNameFromId(role, false), .search_path = search_path};

	return callback_to_jsonb(&caller);
}

Datum
vector_webhooks_make_callback(PG_FUNCTION_ARGS)
{
	Jsonb *caller = PG_GETARG_JSONB_P(0);
	Callback callback = {.role = get_string(caller, "role"),
						 .search_path = get_string(caller, "search_path"),
						 .function = text_to_cstring(PG_GETARG_TEXT_PP(1)),
						 .returns_jsonb = PG_GETARG_BOOL(3)};
	size_t length = strlen(callback.function);
	const char *arguments = strrchr(callback.function, '(');
	SavedRole saved;

	if (length == 0 || length > MAX_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("the function's name is empty or too long"),
				errhint("Name a function, like shop.create_order."));

	/* People write f(jsonb) and f() as well as f.  There is only one signature to look for. */
	if (arguments != NULL && callback.function[length - 1] == ')')
		callback.function = pnstrdup(callback.function, arguments - callback.function);

	saved = role_assume(callback.role, callback.search_path);
	callback.function = callback_resolve(&callback, PG_GETARG_OID(2));
	role_restore(&saved);
	return callback_to_jsonb(&callback);
}

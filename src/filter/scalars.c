/*
 * scalars.c
 *		What a filter does to single values.  Each operation is paid for before it is made.
 *
 * Arithmetic, patterns and methods are PostgreSQL's own, called on one value at a time.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "regex/regex.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "filter/datetimes.h"
#include "filter/decimal.h"
#include "filter/scalars.h"
#include "store/values.h"

/* Prices, in steps. */
#define BYTES_FOR_A_STEP 64
#define DIGITS_FOR_A_STEP 4
#define STEPS_TO_CALCULATE 30
#define STEPS_FOR_A_PATTERN 20
#define STEPS_FOR_A_METHOD 50
#define STEPS_FOR_A_DATETIME 300
#define STEPS_TO_PREPARE_A_METHOD 100

/* Stands in for a character that the database's encoding lacks. */
#define SUBSTITUTE 0x1a

/* For the garbage of one call into PostgreSQL.  Returns the caller's context. */
static MemoryContext
enter_workspace(void)
{
	static MemoryContext workspace = NULL;

	if (workspace == NULL)
		workspace = AllocSetContextCreate(TopMemoryContext, "vector filter call", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(workspace); /* an error may have left something */
	return MemoryContextSwitchTo(workspace);
}

/* Takes the text of the result, if there is one, along to the caller's context. */
static bool
leave_workspace(MemoryContext caller_context, JsonItem *result, Budget *budget)
{
	MemoryContext workspace = MemoryContextSwitchTo(caller_context);

	if (result != NULL && result->kind != ITEM_BOOLEAN)
	{
		char *copy =
			budget_spend(budget, result->length / DIGITS_FOR_A_STEP) ? budget_allocate(budget, result->length) : NULL;

		if (copy != NULL)
			result->text = memcpy(copy, result->text, result->length);
	}
	MemoryContextReset(workspace);
	return result != NULL && budget->failure == NULL;
}

static pg_wchar
server_character(const unsigned char *utf8, Oid conversion)
{
	unsigned char converted[MAX_CONVERSION_INPUT_LENGTH * MAX_CONVERSION_GROWTH + 1];
	pg_wchar wide[sizeof(converted)];

	if (!OidIsValid(conversion) || !IS_HIGHBIT_SET(*utf8))
		return utf8_to_unicode(utf8);
	if (pg_do_encoding_conversion_buf(conversion, PG_UTF8, GetDatabaseEncoding(), (unsigned char *) utf8,
									  pg_utf_mblen(utf8), converted, sizeof(converted), true) == 0)
		return SUBSTITUTE;
	pg_mb2wchar((char *) converted, wide);
	return wide[0];
}

/* A string's characters in the database's encoding.  Returns how many. */
static int
server_characters(const JsonItem *string, pg_wchar **characters)
{
	int encoding = GetDatabaseEncoding();
	bool is_bytes = encoding == PG_SQL_ASCII;
	Oid conversion = is_bytes || encoding == PG_UTF8 ? InvalidOid : FindDefaultConversionProc(PG_UTF8, encoding);
	const unsigned char *text = (const unsigned char *) string->text;
	int count = 0;

	*characters = palloc((string->length + 1) * sizeof(pg_wchar));
	for (int i = 0; i < string->length; i += is_bytes ? 1 : pg_utf_mblen(text + i))
		(*characters)[count++] = is_bytes ? text[i] : server_character(text + i, conversion);
	return count;
}

static Truth
matches_pattern(const Pattern *pattern, const JsonItem *string, Budget *budget)
{
	double reads = pow(string->length + 1, 1 + pattern->cost.lookarounds) / (1 << pattern->cost.lookarounds);
	double steps = STEPS_FOR_A_PATTERN + pattern->cost.size / 8 + reads * (1 + pattern->cost.size / 32);
	MemoryContext caller_context;
	pg_wchar *characters;
	int count;
	int status;

	if (!budget_spend(budget, (int64) Min(steps, (double) PG_INT32_MAX)))
		return TRUTH_UNKNOWN;

	caller_context = enter_workspace();
	count = server_characters(string, &characters);
	status = pg_regexec(RE_compile_and_cache(pattern->source, pattern->flags | REG_NOSUB, DEFAULT_COLLATION_OID),
						characters, count, 0, NULL, 0, NULL, 0);
	leave_workspace(caller_context, NULL, budget);
	if (status != REG_OKAY && status != REG_NOMATCH)
		budget_fail(budget, "the filter's like_regex pattern could not be matched");
	return truth_of(status == REG_OKAY);
}

/* False if the two cannot be compared.  The order of UTF-8's bytes is that of its code points. */
static bool
find_order(const JsonItem *left, const JsonItem *right, int *order, Budget *budget)
{
	int32 shorter = Min(left->length, right->length);

	switch (left->kind)
	{
		case ITEM_NULL:
		case ITEM_BOOLEAN:
			*order = left->length - right->length;
			return true;
		case ITEM_NUMBER:
			if (!budget_spend(budget, 1 + (left->length + right->length) / DIGITS_FOR_A_STEP))
				return false;
			*order = decimal_compare(item_text(left), item_text(right));
			return true;
		case ITEM_STRING:
			if (!budget_spend(budget, shorter / BYTES_FOR_A_STEP))
				return false;
			*order = memcmp(left->text, right->text, shorter);
			if (*order == 0)
				*order = left->length - right->length;
			return true;
		case ITEM_DATETIME:
			return datetime_compare(item_text(left), item_text(right), order, budget);
		default:
			return false;
	}
}

static Truth
compare(JsonPathItemType operation, const JsonItem *left, const JsonItem *right, Budget *budget)
{
	int order;

	if (left->kind != right->kind && (left->kind == ITEM_NULL || right->kind == ITEM_NULL))
		return truth_of(operation == jpiNotEqual);
	if (left->kind != right->kind || !find_order(left, right, &order, budget))
		return TRUTH_UNKNOWN;
	if (order == 0)
		return truth_of(operation == jpiEqual || operation == jpiLessOrEqual || operation == jpiGreaterOrEqual);
	if (order < 0)
		return truth_of(operation == jpiNotEqual || operation == jpiLess || operation == jpiLessOrEqual);
	return truth_of(operation == jpiNotEqual || operation == jpiGreater || operation == jpiGreaterOrEqual);
}

Truth
scalar_test(const Step *step, const JsonItem *left, const JsonItem *right, Budget *budget)
{
	if (step->type == jpiLikeRegex)
		return left->kind == ITEM_STRING ? matches_pattern(step->pattern, left, budget) : TRUTH_UNKNOWN;
	if (step->type != jpiStartsWith)
		return compare(step->type, left, right, budget);
	if (left->kind != ITEM_STRING || !budget_spend(budget, right->length / BYTES_FOR_A_STEP))
		return TRUTH_UNKNOWN;
	return truth_of(left->length >= right->length && memcmp(left->text, right->text, right->length) == 0);
}

static Numeric
numeric_of(const JsonItem *number)
{
	return DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(pnstrdup(number->text, number->length)),
											   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

static JsonItem
item_of_numeric(Numeric number)
{
	return item_of_text(ITEM_NUMBER,
						span_of(DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)))));
}

static Numeric
calculate(JsonPathItemType operation, Numeric left, Numeric right, bool *failed)
{
	switch (operation)
	{
		case jpiAdd:
			return numeric_add_opt_error(left, right, failed);
		case jpiSub:
			return numeric_sub_opt_error(left, right, failed);
		case jpiMul:
			return numeric_mul_opt_error(left, right, failed);
		case jpiDiv:
			return numeric_div_opt_error(left, right, failed);
		case jpiMod:
			return numeric_mod_opt_error(left, right, failed);
		default:
			return DatumGetNumeric(
				DirectFunctionCall1(operation == jpiMinus ? numeric_uminus : numeric_uplus, NumericGetDatum(left)));
	}
}

bool
scalar_calculate(JsonPathItemType operation, const JsonItem *left, const JsonItem *right, JsonItem *result,
				 Budget *budget)
{
	bool is_quadratic = operation == jpiMul || operation == jpiDiv || operation == jpiMod;
	int64 digits = decimal_width(item_text(left)) + (right != NULL ? decimal_width(item_text(right)) : 0);
	MemoryContext caller_context;
	bool failed = false;
	Numeric number;

	/* The first payment also keeps the square from overflowing. */
	if (!budget_spend(budget, STEPS_TO_CALCULATE + digits) ||
		(is_quadratic && !budget_spend(budget, digits * digits / 128)))
		return false;

	caller_context = enter_workspace();
	number = calculate(operation, numeric_of(left), right != NULL ? numeric_of(right) : NULL, &failed);
	if (!failed)
		*result = item_of_numeric(number);
	return leave_workspace(caller_context, failed ? NULL : result, budget);
}

static Jsonb *
jsonb_of(const JsonItem *item)
{
	JsonbValue value = {.type = jbvBool, .val.boolean = item->length != 0};

	if (item->kind == ITEM_NUMBER)
		value = (JsonbValue){.type = jbvNumeric, .val.numeric = numeric_of(item)};
	if (item->kind == ITEM_STRING)
	{
		pg_wchar *characters;
		int count = server_characters(item, &characters);
		char *text = palloc((size_t) count * MAX_MULTIBYTE_CHAR_LEN + 1);

		for (int i = 0; i < count; i++)
		{
			if (characters[i] == 0)
				characters[i] = SUBSTITUTE;
		}
		value.type = jbvString;
		value.val.string.val = text;
		value.val.string.len = pg_wchar2mb_with_len(characters, text, count);
	}
	return JsonbValueToJsonb(&value);
}

static bool
call_method(const Step *step, const JsonItem *item, JsonItem *result)
{
	Datum no_variables = DirectFunctionCall1(jsonb_build_object_noargs, 0);
	Datum found = DirectFunctionCall4(jsonb_path_query_array, JsonbPGetDatum(jsonb_of(item)),
									  PointerGetDatum(step->method->path), no_variables, BoolGetDatum(true));
	JsonbValue *value = getIthJsonbValueFromContainer(&DatumGetJsonbP(found)->root, 0);

	if (value == NULL)
		return false;
	if (value->type == jbvNumeric)
		*result = item_of_numeric(value->val.numeric);
	else if (value->type == jbvBool)
		*result = (JsonItem){ITEM_BOOLEAN, value->val.boolean};
	else
		*result = item_of_text(JSONPATH_MAKES_STRING(step->type) ? ITEM_STRING : ITEM_DATETIME,
							   (Span){value->val.string.val, value->val.string.len});
	return true;
}

static bool
pay_for_method(const Step *step, const JsonItem *item, Budget *budget)
{
	int64 length = item->kind == ITEM_NUMBER ? decimal_width(item_text(item)) : item->length;
	int64 steps = JSONPATH_MAKES_DATETIME(step->type) ? STEPS_FOR_A_DATETIME + 4 * length : STEPS_FOR_A_METHOD + length;

	/* A template is parsed for each value. */
	return budget_spend(budget, steps + 2 * (int64) strlen(step->method->call) +
									(step->method->path == NULL ? STEPS_TO_PREPARE_A_METHOD : 0));
}

bool
scalar_apply_method(const Step *step, const JsonItem *item, JsonItem *result, Budget *budget)
{
	Method *method = step->method;
	MemoryContext caller_context;

	if (JSONPATH_MAKES_STRING(step->type) && (item->kind == ITEM_STRING || item->kind == ITEM_DATETIME))
	{
		*result = item_of_text(ITEM_STRING, item_text(item));
		return true;
	}
	if (item->kind == ITEM_NULL || item->kind == ITEM_DATETIME || item_is_container(item))
		return false;
	if (memcmp(item, &method->input, sizeof(JsonItem)) == 0)
	{
		*result = method->output;
		return true;
	}
	if (!pay_for_method(step, item, budget))
		return false;

	if (method->path == NULL)
		method->path =
			DatumGetJsonPathP(DirectFunctionCall1(jsonpath_in, CStringGetDatum(psprintf("$.%s", method->call))));
	caller_context = enter_workspace();
	if (!leave_workspace(caller_context, call_method(step, item, result) ? result : NULL, budget))
		return false;
	method->input = *item;
	method->output = *result;
	return true;
}

const char *
scalar_type_name(const JsonItem *item)
{
	static const char *const names[] = {[ITEM_NULL] = "null",	  [ITEM_BOOLEAN] = "boolean", [ITEM_NUMBER] = "number",
										[ITEM_STRING] = "string", [ITEM_ARRAY] = "array",	  [ITEM_OBJECT] = "object"};

	return item->kind == ITEM_DATETIME ? datetime_type_name(item_text(item)) : names[item->kind];
}

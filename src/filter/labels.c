/*
 * labels.c
 *		Checking labels, and routing by them.
 *
 * sql/outbox has the same checks for databases without the extension.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "args/input.h"
#include "base/compat.h"
#include "filter/labels.h"

#define MAX_NAME_BYTES 64

#define FORM_HINT "Write them like {\"project\": \"7\"} or {\"project\": [\"7\", \"8\"]}."

PG_FUNCTION_INFO_V1(vector_webhooks_clean_labels);
PG_FUNCTION_INFO_V1(vector_webhooks_labels_match);

typedef struct Cleaning
{
	JsonbParseState *result;
	bool are_wanted;
	Span names[MAX_LABELS];
	int labels_seen;
	int values_seen;
} Cleaning;

static void
refuse(int code, const char *message, const char *hint)
{
	ereport(ERROR, errcode(code), errmsg("%s", message), errhint("%s", hint),
			err_generic_string(PG_DIAG_COLUMN_NAME, "labels"));
}

static Span
string_of(const JsonbValue *value)
{
	return (Span){value->val.string.val, value->val.string.len};
}

static void
push_string(Cleaning *cleaning, JsonbIteratorToken token, Span string)
{
	JsonbValue value = {.type = jbvString, .val.string = {(int) string.length, (char *) string.start}};

	pushJsonbValue(&cleaning->result, token, &value);
}

static bool
is_list(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

/* A value that is no list counts as a list of one. */
static uint32
count_values(const JsonbValue *value)
{
	return is_list(value) ? JsonContainerSize(value->val.binary.data) : 1;
}

static JsonbValue *
nth_value(JsonbValue *value, uint32 n)
{
	return is_list(value) ? getIthJsonbValueFromContainer(value->val.binary.data, n) : value;
}

Span
labels_clean_name(Span name)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

	name = input_trim(name);
	if (name.length == 0 || name.length > MAX_NAME_BYTES ||
		strspn(pnstrdup(name.start, name.length), allowed) < name.length)
		refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("invalid label name \"%s\"", input_excerpt(name)),
			   psprintf("Use up to %d letters, digits, _, - and dots.", MAX_NAME_BYTES));
	return name;
}

/* An id is often a number, and must match the same id given as a string. */
static Span
clean_value(Span name, const JsonbValue *value)
{
	Span text = span_of("");

	if (value->type == jbvString)
		text = input_trim(string_of(value));
	else if (value->type == jbvNumeric)
		text = span_of(DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric))));
	else if (value->type == jbvBool)
		text = span_of(value->val.boolean ? "true" : "false");
	else if (value->type != jbvNull)
		refuse(ERRCODE_INVALID_PARAMETER_VALUE,
			   psprintf("label \"%s\" must be a string or a list of strings", input_excerpt(name)), FORM_HINT);

	if (text.length > MAX_LABEL_BYTES)
		refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			   psprintf("a value of label \"%s\" is too long: %zu bytes, and the limit is %d", input_excerpt(name),
						text.length, MAX_LABEL_BYTES),
			   "Use an id or a short name.");
	return text;
}

static void
note_label(Cleaning *cleaning, Span name, uint32 value_count)
{
	for (int i = 0; i < cleaning->labels_seen; i++)
	{
		if (text_equals(cleaning->names[i], name))
			refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("label \"%s\" is given twice", input_excerpt(name)),
				   "Give it once, with a list of its values.");
	}
	cleaning->names[cleaning->labels_seen++] = name;
	cleaning->values_seen += (int) value_count;
	if (cleaning->values_seen > MAX_LABEL_VALUES)
		refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, psprintf("the labels have more than %d values", MAX_LABEL_VALUES),
			   "Use fewer, or one value that stands for a group.");
}

static void
add_label(Cleaning *cleaning, Span name, JsonbValue *given)
{
	Span values[MAX_LABEL_VALUES];
	uint32 count = 0;

	note_label(cleaning, name, count_values(given));
	for (uint32 i = 0; i < count_values(given); i++)
	{
		values[count] = clean_value(name, nth_value(given, i));
		count += values[count].length > 0;
	}
	if (cleaning->are_wanted && count < Max(count_values(given), 1))
		refuse(ERRCODE_INVALID_PARAMETER_VALUE, psprintf("label \"%s\" lacks a value", input_excerpt(name)),
			   "Give it one, or leave the label out to match any.");
	if (count == 0)
		return;

	push_string(cleaning, WJB_KEY, name);
	if (!is_list(given))
	{
		push_string(cleaning, WJB_VALUE, values[0]);
		return;
	}
	pushJsonbValue(&cleaning->result, WJB_BEGIN_ARRAY, NULL);
	for (uint32 i = 0; i < count; i++)
		push_string(cleaning, WJB_ELEM, values[i]);
	pushJsonbValue(&cleaning->result, WJB_END_ARRAY, NULL);
}

/* Steps to an object's next member. */
static bool
next_label(JsonbIterator **iterator, JsonbValue *name, JsonbValue *value)
{
	JsonbIteratorToken token = JsonbIteratorNext(iterator, name, true);

	if (token == WJB_BEGIN_OBJECT)
		token = JsonbIteratorNext(iterator, name, true);
	return token == WJB_KEY && JsonbIteratorNext(iterator, value, true) == WJB_VALUE;
}

Jsonb *
labels_clean(Jsonb *given, bool are_wanted)
{
	Cleaning cleaning = {.are_wanted = are_wanted};
	JsonbIterator *iterator = JsonbIteratorInit(&given->root);
	JsonbValue name;
	JsonbValue value;
	JsonbValue *clean;

	if (!JB_ROOT_IS_OBJECT(given))
		refuse(ERRCODE_INVALID_PARAMETER_VALUE, "labels must be a JSON object", FORM_HINT);
	if (JB_ROOT_COUNT(given) > MAX_LABELS)
		refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, psprintf("there are more than %d labels", MAX_LABELS),
			   "Keep those that endpoints choose by.");

	pushJsonbValue(&cleaning.result, WJB_BEGIN_OBJECT, NULL);
	while (next_label(&iterator, &name, &value))
		add_label(&cleaning, labels_clean_name(string_of(&name)), &value);
	clean = pushJsonbValue(&cleaning.result, WJB_END_OBJECT, NULL);
	return clean->val.object.nPairs > 0 ? JsonbValueToJsonb(clean) : NULL;
}

static bool
has_value(JsonbValue *values, JsonbValue *one)
{
	if (one->type != jbvString)
		return false;
	if (!is_list(values))
		return values->type == jbvString && text_equals(string_of(values), string_of(one));
	return findJsonbValueFromContainer(values->val.binary.data, JB_FARRAY, one) != NULL;
}

static bool
share_a_value(JsonbValue *wanted, JsonbValue *carried)
{
	for (uint32 i = 0; i < count_values(carried); i++)
	{
		if (has_value(wanted, nth_value(carried, i)))
			return true;
	}
	return false;
}

bool
labels_match(Jsonb *wanted, Jsonb *carried)
{
	JsonbIterator *iterator = JsonbIteratorInit(&wanted->root);
	JsonbValue name;
	JsonbValue values;
	JsonbValue found;

	while (next_label(&iterator, &name, &values))
	{
		if (carried == NULL ||
			getKeyJsonValueFromContainer(&carried->root, name.val.string.val, name.val.string.len, &found) == NULL ||
			!share_a_value(&values, &found))
			return false;
	}
	return true;
}

Datum
vector_webhooks_clean_labels(PG_FUNCTION_ARGS)
{
	Jsonb *clean = labels_clean(PG_GETARG_JSONB_P(0), true);

	if (clean == NULL)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(clean);
}

Datum
vector_webhooks_labels_match(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(PG_ARGISNULL(0) ||
				   labels_match(PG_GETARG_JSONB_P(0), PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1)));
}

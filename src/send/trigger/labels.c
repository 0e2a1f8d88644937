/*
 * labels.c
 *		The labels that vector_trigger() takes from a row's columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "filter/labels.h"
#include "send/trigger/labels.h"

/* For each label of the trigger, a list of distinct strings. */
typedef struct Gathered
{
	List *values[MAX_LABELS];
	int count;
} Gathered;

/* An array gives a value for each element. */
static List *
column_values(const RowReader *reader, const RowImage *row, int column)
{
	NullableDatum value = row->values[column - 1];
	Oid type = getBaseType(TupleDescAttr(reader->table, column - 1)->atttypid);
	List *values = NIL;
	ArrayIterator iterator;

	if (value.isnull)
		return NIL;
	if (type == BOOLOID)
		return list_make1(DatumGetBool(value.value) ? "true" : "false");
	if (!type_is_array(type))
		return list_make1(unconstify(char *, rows_key_text(value.value, type)));

	iterator = array_create_iterator(DatumGetArrayTypeP(value.value), 0, NULL);
	while (array_iterate(iterator, &value.value, &value.isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (!value.isnull)
			values = lappend(values, unconstify(char *, rows_value_text(value.value, get_element_type(type))));
	}
	return values;
}

static bool
has_string(const List *strings, const char *string)
{
	ListCell *cell;

	foreach(cell, strings)
	{
		if (strcmp(lfirst(cell), string) == 0)
			return true;
	}
	return false;
}

/* An old row gives only what fits, so that any row can be mended or deleted.  Of a new one, too much is an error. */
static void
gather(Gathered *gathered, const RowReader *reader, const TriggerOptions *options, const RowImage *row, bool is_old)
{
	for (int i = 0; row != NULL && i < list_length(options->label_columns); i++)
	{
		List *values = column_values(reader, row, list_nth_int(options->label_columns, i));
		ListCell *cell;

		foreach(cell, values)
		{
			char *value = lfirst(cell);

			if (gathered->count >= MAX_LABEL_VALUES + !is_old)
				return;
			if (*value == '\0' || (is_old && strlen(value) > MAX_LABEL_BYTES) || has_string(gathered->values[i], value))
				continue;
			gathered->values[i] = lappend(gathered->values[i], value);
			gathered->count++;
		}
	}
}

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, char *string)
{
	pushJsonbValue(state, token, &(JsonbValue){.type = jbvString, .val.string = {(int) strlen(string), string}});
}

static void
push_label(JsonbParseState **state, char *name, const List *values)
{
	ListCell *cell;

	push_string(state, WJB_KEY, name);
	if (list_length(values) == 1)
	{
		push_string(state, WJB_VALUE, linitial(values));
		return;
	}
	pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
	foreach(cell, values)
		push_string(state, WJB_ELEM, lfirst(cell));
	pushJsonbValue(state, WJB_END_ARRAY, NULL);
}

Jsonb *
labels_of_change(const RowReader *reader, const TriggerOptions *options, const RowImage *old_row,
				 const RowImage *new_row)
{
	Gathered gathered = {0};
	JsonbParseState *state = NULL;

	gather(&gathered, reader, options, new_row, false);
	gather(&gathered, reader, options, old_row, true);
	if (gathered.count == 0)
		return NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < list_length(options->label_names); i++)
		push_label(&state, list_nth(options->label_names, i), gathered.values[i]);
	return labels_clean(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)), false);
}

bool
labels_are_same(const RowReader *reader, const TriggerOptions *options, const RowImage *a, const RowImage *b)
{
	ListCell *column;

	foreach(column, options->label_columns)
	{
		List *a_values = column_values(reader, a, lfirst_int(column));
		List *b_values = column_values(reader, b, lfirst_int(column));

		if (list_length(a_values) != list_length(b_values))
			return false;
		for (int i = 0; i < list_length(a_values); i++)
		{
			if (strcmp(list_nth(a_values, i), list_nth(b_values, i)) != 0)
				return false;
		}
	}
	return true;
}

/*
 * json_size.c
 *		Finding values that are small as they are stored, and huge as JSON.
 *
 * jsonb keeps 1e131071 in a dozen bytes, and prints all of its digits.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "args/errors.h"
#include "args/json_size.h"
#include "base/compat.h"
#include "base/json.h"
#include "settings.h"

/* Shallow enough that PostgreSQL's recursive jsonb functions do not run out of stack, whoever calls them. */
#define MAX_DEPTH 500

/* A kilobyte has room for few numbers, so most values are spared the count. */
#define SMALL_BYTES 1024

PG_FUNCTION_INFO_V1(vector_webhooks_check_document);
PG_FUNCTION_INFO_V1(vector_webhooks_tame_strings);

static int64
printed_length(Numeric number)
{
	char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(number)));
	int64 length = (int64) strlen(digits);

	pfree(digits);
	return length;
}

/* Takes the digits of its numbers from room.  Stops once that is negative, so the cost is bounded by the limits. */
static int64
room_after_jsonb(const char *what, Jsonb *value, int max_depth, int64 room)
{
	JsonbIterator *iterator = JsonbIteratorInit(&value->root);
	JsonbIteratorToken token;
	JsonbValue item;
	int depth = 0;

	while (room >= 0 && (token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT)
			depth++;
		else if (token == WJB_END_ARRAY || token == WJB_END_OBJECT)
			depth--;
		else if (item.type == jbvNumeric)
			room -= printed_length(item.val.numeric);

		if (depth > max_depth)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument(what),
					errmsg("%s is nested more than %d levels deep", what, max_depth),
					errhint("Flatten it, or pass the deep part as a string."));
	}
	return room;
}

/* The same for a value of any type, through domains, arrays and rows. */
static int64
room_after(Datum value, Oid type, int64 room)
{
	Oid element_type;
	Datum part;
	bool is_null;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	type = getBaseType(type);
	if (type == NUMERICOID)
		return room - printed_length(DatumGetNumeric(value));
	if (type == JSONBOID)
		return room_after_jsonb("value", DatumGetJsonbP(value), PG_INT32_MAX, room);

	element_type = get_element_type(type);
	if (OidIsValid(element_type) && get_typlen(element_type) == -1)
	{
		ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(value), 0, NULL);

		while (room >= 0 && array_iterate(iterator, &part, &is_null))
			room = is_null ? room : room_after(part, element_type, room);
	}
	else if (type_is_rowtype(type))
	{
		HeapTupleHeader row = DatumGetHeapTupleHeader(value);
		TupleDesc fields = lookup_rowtype_tupdesc(type, -1);

		for (int i = 0; room >= 0 && i < fields->natts; i++)
		{
			part = GetAttributeByNum(row, (AttrNumber) (i + 1), &is_null);
			if (!is_null && !TupleDescAttr(fields, i)->attisdropped)
				room = room_after(part, TupleDescAttr(fields, i)->atttypid, room);
		}
		ReleaseTupleDesc(fields);
	}
	return room;
}

bool
json_numbers_fit(Datum value, Oid type)
{
	return toast_raw_datum_size(value) <= SMALL_BYTES || room_after(value, type, settings.max_payload_size) >= 0;
}

static void
refuse_numbers(const char *what)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument(what),
			errmsg("%s is too large: written out, its numbers take over %d bytes", what, settings.max_payload_size),
			errhint("Pass very large numbers as strings, or raise vector.max_payload_size."));
}

void
json_check_numbers(const char *what, Jsonb *value)
{
	if (!json_numbers_fit(JsonbPGetDatum(value), JSONBOID))
		refuse_numbers(what);
}

Datum
vector_webhooks_check_document(PG_FUNCTION_ARGS)
{
	const char *what = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Jsonb *value = PG_GETARG_JSONB_P(1);

	if (room_after_jsonb(what, value, MAX_DEPTH, settings.max_payload_size) < 0)
		refuse_numbers(what);
	PG_RETURN_JSONB_P(value);
}

/* Numbers stay as they are, for check_document to judge. */
Datum
vector_webhooks_tame_strings(PG_FUNCTION_ARGS)
{
	text *document = PG_GETARG_TEXT_PP(0);
	StringInfoData out;

	initStringInfo(&out);
	json_tame(&out, (Span){VARDATA_ANY(document), VARSIZE_ANY_EXHDR(document)},
			  GetDatabaseEncoding() == PG_UTF8 ? 0 : TAME_TO_ASCII);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(out.data, out.len));
}

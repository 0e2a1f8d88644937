/*
 * rows.c
 *		Reading the rows that a trigger is given, and writing them as a payload.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "args/input.h"
#include "args/json_size.h"
#include "send/trigger/rows.h"
#include "settings.h"
#include "store/values.h"

/* One column of an old row that is too large. */
typedef struct Member
{
	const char *name;
	Span json;	  /* "name":value */
	int64 saving; /* the bytes on the wire that omitting it would save */
	bool omitted;
} Member;

static TupleDesc
shape_of(TupleDesc table, const List *columns)
{
	TupleDesc shape = CreateTemplateTupleDesc(list_length(columns));
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_attribute attribute = TupleDescAttr(table, lfirst_int(cell) - 1);

		TupleDescInitEntry(shape, (AttrNumber) (foreach_current_index(cell) + 1), NameStr(attribute->attname),
						   attribute->atttypid, attribute->atttypmod, 0);
	}
	return BlessTupleDesc(shape);
}

RowReader
rows_prepare(Relation table, const TriggerOptions *options)
{
	RowReader reader = {.table = CreateTupleDescCopy(RelationGetDescr(table)),
						.columns = options->columns,
						.context = CreateStandaloneExprContext()};

	reader.expressions = palloc0(reader.table->natts * sizeof(ExprState *));
	for (int column = 1; column <= reader.table->natts; column++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), column - 1);

		/* A trigger is given null for a column that is generated but not stored. */
		if (attribute->attgenerated && attribute->attgenerated != ATTRIBUTE_GENERATED_STORED &&
			(list_member_int(options->columns, column) || column == options->tenant_column ||
			 list_member_int(options->order, column) || list_member_int(options->label_columns, column)))
			reader.expressions[column - 1] =
				ExecInitExpr(expression_planner((Expr *) build_column_default(table, column)), NULL);
	}
	reader.shape = shape_of(reader.table, reader.columns);
	return reader;
}

static const char *
columns_as_json(const RowImage *row, const List *columns, TupleDesc shape)
{
	Datum *values = palloc(shape->natts * sizeof(Datum));
	bool *nulls = palloc(shape->natts * sizeof(bool));

	for (int i = 0; i < shape->natts; i++)
	{
		int column = list_nth_int(columns, i);

		values[i] = row->values[column - 1].value;
		nulls[i] = row->values[column - 1].isnull || list_member_int(row->oversized, column);
	}
	return value_cstring(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(heap_form_tuple(shape, values, nulls))));
}

RowImage *
rows_read(const RowReader *reader, TupleTableSlot *row)
{
	RowImage *image = palloc0(sizeof(RowImage));
	ListCell *cell;

	slot_getallattrs(row);
	reader->context->ecxt_scantuple = row;
	image->values = palloc(reader->table->natts * sizeof(NullableDatum));
	for (int i = 0; i < reader->table->natts; i++)
	{
		NullableDatum *value = &image->values[i];

		*value = (NullableDatum){row->tts_values[i], row->tts_isnull[i]};
		if (reader->expressions[i] != NULL)
			value->value = ExecEvalExprSwitchContext(reader->expressions[i], reader->context, &value->isnull);
	}
	foreach(cell, reader->columns)
	{
		Form_pg_attribute attribute = TupleDescAttr(reader->table, lfirst_int(cell) - 1);
		NullableDatum value = image->values[lfirst_int(cell) - 1];

		if (!value.isnull && attribute->attlen == -1 && !json_numbers_fit(value.value, attribute->atttypid))
			image->oversized = lappend_int(image->oversized, lfirst_int(cell));
	}
	image->json = columns_as_json(image, reader->columns, reader->shape);
	return image;
}

bool
rows_are_same(const RowImage *a, const RowImage *b)
{
	bool same = strcmp(a->json, b->json) == 0 && equal(a->oversized, b->oversized);
	ListCell *cell;

	foreach(cell, a->oversized)
	{
		int position = lfirst_int(cell) - 1;

		same = same && datum_image_eq(a->values[position].value, b->values[position].value, false, -1);
	}
	return same;
}

void
rows_forget(const RowReader *reader)
{
	ResetExprContext(reader->context);
}

/* Its size in UTF-8, which is what vector.max_payload_size limits. */
static size_t
wire_size(const char *json)
{
	return input_utf8(span_of(json)).length;
}

static char *
payload_of(const char *old_json, const char *new_json, const char *omitted)
{
	if (omitted == NULL)
		return psprintf("{\"old\":%s,\"new\":%s}", old_json, new_json);
	return psprintf("{\"old\":%s,\"new\":%s,\"omitted\":[%s]}", old_json, new_json, omitted);
}

static Member
member_of(const RowReader *reader, const RowImage *row, int column)
{
	List *only = list_make1_int(column);
	const char *object = columns_as_json(row, only, shape_of(reader->table, only));
	StringInfo name = makeStringInfo();

	escape_json(name, psprintf("old.%s", NameStr(TupleDescAttr(reader->table, column - 1)->attname)));
	return (Member){name->data,
					{object + 1, strlen(object) - 2},
					(int64) wire_size(object) - 2 - (int64) wire_size(name->data),
					list_member_int(row->oversized, column)};
}

/* Returns the bytes that it saves, or 0 if omitting saves no more. */
static int64
omit_largest(Member *members, int count)
{
	Member *largest = NULL;
	int64 saved = 0;

	for (Member *member = members; member < members + count; member++)
	{
		if (!member->omitted && member->saving > saved)
		{
			largest = member;
			saved = member->saving;
		}
	}
	if (largest != NULL)
		largest->omitted = true;
	return saved;
}

static char *
payload_of_members(const Member *members, int count, const char *new_json)
{
	StringInfo kept = makeStringInfo();
	StringInfo omitted = makeStringInfo();

	for (const Member *member = members; member < members + count; member++)
	{
		StringInfo list = member->omitted ? omitted : kept;
		Span text = member->omitted ? span_of(member->name) : member->json;

		if (list->len > 0)
			appendStringInfoChar(list, ',');
		appendBinaryStringInfo(list, text.start, (int) text.length);
	}
	return payload_of(psprintf("{%s}", kept->data), new_json, omitted->data);
}

/*
 * Omits the old row's largest columns, or else all of it.  An update must not fail where an insert would
 * not, so that last resort may exceed the limit by the few bytes of "omitted".
 */
static char *
shortened_payload(const RowReader *reader, const RowImage *old_row, const char *new_json)
{
	int count = list_length(reader->columns);
	Member *members = palloc(count * sizeof(Member));
	int64 excess = (int64) wire_size(payload_of(old_row->json, new_json, "")) - settings.max_payload_size;
	int64 saved = 1;

	for (int i = 0; i < count; i++)
	{
		members[i] = member_of(reader, old_row, list_nth_int(reader->columns, i));
		if (members[i].omitted)
			excess -= members[i].saving;
	}

	for (; excess > 0 && saved > 0; excess -= saved)
		saved = omit_largest(members, count);
	return excess <= 0 ? payload_of_members(members, count, new_json) : payload_of("null", new_json, "\"old\"");
}

static void
refuse_row(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("payload is too large: %s", reason),
			errhint("Send fewer columns, with the argument include= of vector_trigger, or raise "
					"vector.max_payload_size."));
}

Datum
rows_payload(const RowReader *reader, const RowImage *old_row, const RowImage *new_row)
{
	const char *new_json = new_row != NULL ? new_row->json : "null";
	char *payload = payload_of(old_row != NULL ? old_row->json : "null", new_json, NULL);
	size_t size;

	if (new_row != NULL && new_row->oversized != NIL)
		refuse_row(psprintf("written out, the numbers of column \"%s\" take over %d bytes",
							NameStr(TupleDescAttr(reader->table, linitial_int(new_row->oversized) - 1)->attname),
							settings.max_payload_size));
	if (wire_size(payload) <= (size_t) settings.max_payload_size && (old_row == NULL || old_row->oversized == NIL))
		return CStringGetTextDatum(payload);

	size = wire_size(payload_of("null", new_json, NULL));
	if (old_row == NULL || size > (size_t) settings.max_payload_size)
		refuse_row(psprintf("%zu bytes, and the limit is %d", size, settings.max_payload_size));
	return CStringGetTextDatum(shortened_payload(reader, old_row, new_json));
}

const char *
rows_value_text(Datum value, Oid type)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

const char *
rows_key_text(Datum value, Oid type)
{
	static const int utc = 0;

	type = getBaseType(type);
	if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return JsonEncodeDateTime(NULL, value, type, &utc);
	return rows_value_text(value, type);
}

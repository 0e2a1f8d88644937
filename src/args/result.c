/*
 * result.c
 *		Returning rows to SQL by column name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "args/result.h"

static HeapTuple
form_row(TupleDesc shape, const Field *fields, int count)
{
	Datum *values = palloc0(shape->natts * sizeof(Datum));
	bool *nulls = memset(palloc(shape->natts), true, shape->natts);
	HeapTuple row;

	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(shape, i);

		for (const Field *field = fields; field < fields + count; field++)
		{
			if (field->type == column->atttypid && namestrcmp(&column->attname, field->name) == 0)
			{
				values[i] = field->value;
				nulls[i] = field->is_null;
				break;
			}
		}
	}
	row = heap_form_tuple(shape, values, nulls);
	pfree(values);
	pfree(nulls);
	return row;
}

Datum
result_row(FunctionCallInfo fcinfo, const Field *fields, int count)
{
	TupleDesc shape;

	if (get_call_result_type(fcinfo, NULL, &shape) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(form_row(BlessTupleDesc(shape), fields, count));
}

void
result_append(FunctionCallInfo fcinfo, const Field *fields, int count)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	HeapTuple row = form_row(result->setDesc, fields, count);

	tuplestore_puttuple(result->setResult, row);
	heap_freetuple(row);
}

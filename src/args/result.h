/*
 * result.h
 *		Returning rows to SQL by column name.
 *
 * The declaration may be an earlier release's, so a field that it lacks is left
 * out, and a column that gets no field of its name and type is null.
 */
#ifndef VECTOR_RESULT_H
#define VECTOR_RESULT_H

#include "catalog/pg_type.h"
#include "fmgr.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which callers write them */
typedef struct Field
{
	const char *name;
	Oid type;
	Datum value;
	bool is_null;
} Field;

/* The result of a function that returns one row. */
extern Datum result_row(FunctionCallInfo fcinfo, const Field *fields, int count);

/* One more row of a set, after InitMaterializedSRF(). */
extern void result_append(FunctionCallInfo fcinfo, const Field *fields, int count);

#endif

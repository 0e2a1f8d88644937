/*
 * rows.h
 *		Reading the rows that a trigger is given, and writing them as a payload.
 */
#ifndef VECTOR_TRIGGER_ROWS_H
#define VECTOR_TRIGGER_ROWS_H

#include "nodes/execnodes.h"

#include "send/trigger/options.h"

/* How one table's rows are read. */
typedef struct RowReader
{
	TupleDesc table;
	List *columns;			 /* the attribute numbers that go out */
	TupleDesc shape;		 /* a row of just those */
	ExprState **expressions; /* by position, for the virtual generated columns that are needed */
	ExprContext *context;
} RowReader;

/* A row before or after a change. */
typedef struct RowImage
{
	NullableDatum *values; /* of all the table's columns, by position */
	const char *json;	   /* of those that go out */
	List *oversized;	   /* the columns whose numbers no payload could hold; json has null for them */
} RowImage;

extern RowReader rows_prepare(Relation table, const TriggerOptions *options);

/* Valid until the next rows_forget(). */
extern RowImage *rows_read(const RowReader *reader, TupleTableSlot *row);
extern void rows_forget(const RowReader *reader);

/* Whether they agree in the columns that go out. */
extern bool rows_are_same(const RowImage *a, const RowImage *b);

/* Either row may be NULL.  The old one is cut down to fit vector.max_payload_size; a new one too large is an error. */
extern Datum rows_payload(const RowReader *reader, const RowImage *old_row, const RowImage *new_row);

/* A value as its type writes it. */
extern const char *rows_value_text(Datum value, Oid type);

/* The same for a key, on which sessions must agree whatever their DateStyle and TimeZone. */
extern const char *rows_key_text(Datum value, Oid type);

#endif

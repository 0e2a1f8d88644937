/*
 * options.h
 *		The arguments of vector_trigger().
 */
#ifndef VECTOR_TRIGGER_OPTIONS_H
#define VECTOR_TRIGGER_OPTIONS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"
#include "utils/reltrigger.h"

typedef enum Change
{
	CHANGE_CREATED,
	CHANGE_UPDATED,
	CHANGE_DELETED,
	NUM_CHANGES
} Change;

/* Columns are lists of attribute numbers. */
typedef struct TriggerOptions
{
	const char *table_name;
	Datum event_types[NUM_CHANGES];
	const char *tenant_argument; /* as written, for errors */
	AttrNumber tenant_column;	 /* InvalidAttrNumber for none */
	List *columns;				 /* those that go out, in the table's order */
	List *order;
	List *label_names;
	List *label_columns; /* one for each name */
	bool skip_unchanged;
} TriggerOptions;

/* Raises an error that names the argument to mend.  Takes no lock on the table. */
extern TriggerOptions trigger_options_parse(Oid table, const Trigger *trigger);

/*
 * In 0.2.0 include= could be left out, or go with exclude=.  For such a trigger, the arguments that send the same
 * columns of the table as it is now.  For any other, NIL.
 */
extern List *trigger_options_pinned(Oid table, const Trigger *trigger);

#endif

/*
 * options.h
 *		The arguments of vector_trigger().
 */
#ifndef VECTOR_TRIGGER_OPTIONS_H
#define VECTOR_TRIGGER_OPTIONS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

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
	List *included;				 /* NIL for all */
	List *excluded;
	List *order;
	bool skip_unchanged;
} TriggerOptions;

/*
 * Raises an error that names the argument to mend.  Takes no lock on the table.
 * type is pg_trigger.tgtype, and inherited says that a partition has the trigger from its parent.
 */
extern TriggerOptions trigger_options_parse(Oid table, int16 type, bool inherited, char *const *arguments, int count);

#endif

/*
 * rules.h
 *		What an SQL statement would do around a direct write: defaults, NOT NULL and triggers.
 */
#ifndef VECTOR_RULES_H
#define VECTOR_RULES_H

#include "nodes/execnodes.h"

/* Mark every column of a virtual slot as not given. */
extern void rules_clear_row(TupleTableSlot *row);

/* Give the columns that are still so marked their defaults, compute generated ones, and check NOT NULL. */
extern void rules_complete_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row);

/* Fire the AFTER ROW triggers for a write.  An insert has no old_row, and a delete no new_row. */
extern bool rules_have_triggers(const ResultRelInfo *table);
extern void rules_fire_triggers(EState *estate, ResultRelInfo *table, ItemPointer old_row, TupleTableSlot *new_row);

#endif

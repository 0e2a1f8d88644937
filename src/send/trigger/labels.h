/*
 * labels.h
 *		The labels that vector_trigger() takes from a row's columns.
 */
#ifndef VECTOR_TRIGGER_LABELS_H
#define VECTOR_TRIGGER_LABELS_H

#include "utils/jsonb.h"

#include "send/trigger/rows.h"

/*
 * Either row may be NULL.  An update carries the values of both, so that an endpoint hears of a row that leaves its
 * project as well as of one that arrives.  NULL if there are none.
 */
extern Jsonb *labels_of_change(const RowReader *reader, const TriggerOptions *options, const RowImage *old_row,
							   const RowImage *new_row);

/* Whether two rows have the same values in the same order. */
extern bool labels_are_same(const RowReader *reader, const TriggerOptions *options, const RowImage *a,
							const RowImage *b);

#endif

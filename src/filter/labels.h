/*
 * labels.h
 *		The labels of messages and endpoints: a jsonb object of strings and lists of strings.
 */
#ifndef VECTOR_LABELS_H
#define VECTOR_LABELS_H

#include "utils/jsonb.h"

#include "base/text.h"

#define MAX_LABELS 10
#define MAX_LABEL_VALUES 100 /* of all labels together */
#define MAX_LABEL_BYTES 128	 /* of one value */

/* The name without the white space around it.  Raises an error if no label can have it. */
extern Span labels_clean_name(Span name);

/*
 * Checks labels, and returns them with each value as a trimmed string, or NULL if none are left.  A label without a
 * value is left out of what a message carries.  In what is wanted it is an error, as leaving it out would let more in.
 */
extern Jsonb *labels_clean(Jsonb *given, bool are_wanted);

/* Whether, for each label that is wanted, one of its values is carried.  Both are clean; carried may be NULL. */
extern bool labels_match(Jsonb *wanted, Jsonb *carried);

#endif

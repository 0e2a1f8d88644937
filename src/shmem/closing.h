/*
 * closing.h
 *		The time before which a new row of the log is late for counting.
 */
#ifndef VECTOR_CLOSING_H
#define VECTOR_CLOSING_H

#include "datatype/timestamp.h"

extern void closing_shmem_init(void);

extern TimestampTz closing_time(void);

/* It never goes back.  Returns what it is afterwards. */
extern TimestampTz closing_advance(TimestampTz at_least);

#endif

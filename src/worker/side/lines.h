/*
 * lines.h
 *		Claiming tasks from the lines in which they wait.
 */
#ifndef VECTOR_LINES_H
#define VECTOR_LINES_H

#include "utils/uuid.h"

/* Within a transaction.  False if no task is due, or all are locked. */
extern bool lines_claim(const char *worker, pg_uuid_t *task_id);

/* Charges the time that the claimed task took to its line. */
extern void lines_charge(int64 microseconds);

/* Tasks have been added, perhaps to a line that only the next survey will find. */
extern void lines_expect_more(void);

/* Whether another line may be waiting. */
extern bool lines_are_contended(void);

#endif

/*
 * patience.h
 *		Running a task, unless it waits for a lock while others wait for the worker.
 */
#ifndef VECTOR_PATIENCE_H
#define VECTOR_PATIENCE_H

#include "utils/uuid.h"

/* In a transaction of its own.  contended says that other tasks wait already. */
extern void patience_run_task(const pg_uuid_t *task_id, bool contended);

#endif

/*
 * durable.h
 *		A worker's wait for the disk and the standby.
 */
#ifndef VECTOR_DURABLE_H
#define VECTOR_DURABLE_H

#include "store/durability.h"

/*
 * Wait until every commit that this process has seen is safe.  No transaction
 * may be open.  Returns false if the worker is told to stop first.
 */
extern bool durable_await(void);

#endif

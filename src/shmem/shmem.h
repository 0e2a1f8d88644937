/*
 * shmem.h
 *		The locks of the extension's shared memory.
 */
#ifndef VECTOR_SHMEM_H
#define VECTOR_SHMEM_H

#include "storage/lwlock.h"

/* No code holds two of these at once. */
typedef enum SharedLock
{
	LOCK_REGISTRY,
	LOCK_TRACKER,
	LOCK_TENANT_RATES,
	LOCK_FEATURES,
	LOCK_ALLOWANCES,
	LOCK_REJECTIONS,
	NUM_SHARED_LOCKS
} SharedLock;

extern void shmem_request_locks(void);
extern void shmem_attach_locks(void);
extern LWLock *shmem_lock(SharedLock lock);
extern bool shmem_is_ready(void);

/* Raise the error that says how to preload the library, unless it was. */
extern void shmem_require(void);

#endif

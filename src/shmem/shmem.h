/*
 * shmem.h
 *		The extension's shared memory, and its locks.
 */
#ifndef VECTOR_SHMEM_H
#define VECTOR_SHMEM_H

#include "storage/lwlock.h"
#include "utils/hsearch.h"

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

/* init asks for each part with the two functions below.  It runs twice: the first time they reserve, and give NULL. */
extern void shmem_install_hooks(void (*init)(void));
extern void *shmem_struct(const char *name, Size size);
extern HTAB *shmem_table(const char *name, long count, Size key_size, Size entry_size);

/* For a table whose keys begin with the Oid of their database.  The caller holds its lock. */
extern void shmem_forget_database(HTAB *table, Oid database);

extern void shmem_lock(SharedLock lock, LWLockMode mode);
extern void shmem_unlock(SharedLock lock);
extern bool shmem_is_ready(void);

/* Raise the error that says how to preload the library, unless it was. */
extern void shmem_require(void);

#endif

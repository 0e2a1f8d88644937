/*
 * shmem.c
 *		The locks of the extension's shared memory.
 *
 * Each part has one lock.  No code holds two at once, so they have no order.
 */
#include "postgres.h"

#include "shmem/shmem.h"

#define TRANCHE_NAME "vector_webhooks"

static LWLockPadded *locks;

void
shmem_request_locks(void)
{
	RequestNamedLWLockTranche(TRANCHE_NAME, NUM_SHARED_LOCKS);
}

void
shmem_attach_locks(void)
{
	locks = GetNamedLWLockTranche(TRANCHE_NAME);
}

LWLock *
shmem_lock(SharedLock lock)
{
	shmem_require();
	return &locks[lock].lock;
}

bool
shmem_is_ready(void)
{
	return locks != NULL;
}

void
shmem_require(void)
{
	if (!shmem_is_ready())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("vector_webhooks is not in shared_preload_libraries"),
				errhint("Add shared_preload_libraries = 'vector_webhooks' to postgresql.conf, after any libraries "
						"already listed there, and restart the server."));
}

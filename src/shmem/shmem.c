/*
 * shmem.c
 *		The extension's shared memory, and its locks.
 *
 * Each part has one lock.  No code holds two at once, so they have no order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "shmem/shmem.h"

#define TRANCHE_NAME "vector_webhooks"

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static void (*init_parts)(void);
static LWLockPadded *locks;

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestNamedLWLockTranche(TRANCHE_NAME, NUM_SHARED_LOCKS);
	init_parts();
}

static void
attach_memory(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	locks = GetNamedLWLockTranche(TRANCHE_NAME);
	init_parts();
	LWLockRelease(AddinShmemInitLock);
}

void
shmem_install_hooks(void (*init)(void))
{
	init_parts = init;
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

void *
shmem_struct(const char *name, Size size)
{
	void *memory = NULL;
	bool found = true;

	if (process_shmem_requests_in_progress)
		RequestAddinShmemSpace(CACHELINEALIGN(size));
	else
		memory = ShmemInitStruct(name, size, &found);
	return found ? memory : memset(memory, 0, size);
}

HTAB *
shmem_table(const char *name, long count, Size key_size, Size entry_size)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size};

	if (!process_shmem_requests_in_progress)
		return ShmemInitHash(name, count, count, &control, HASH_ELEM | HASH_BLOBS);
	RequestAddinShmemSpace(hash_estimate_size(count, entry_size));
	return NULL;
}

void
shmem_forget_database(HTAB *table, Oid database)
{
	HASH_SEQ_STATUS scan;
	Oid *key;

	hash_seq_init(&scan, table);
	while ((key = hash_seq_search(&scan)) != NULL)
	{
		if (*key == database)
			hash_search(table, key, HASH_REMOVE, NULL);
	}
}

void
shmem_lock(SharedLock lock, LWLockMode mode)
{
	shmem_require();
	LWLockAcquire(&locks[lock].lock, mode);
}

void
shmem_unlock(SharedLock lock)
{
	LWLockRelease(&locks[lock].lock);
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

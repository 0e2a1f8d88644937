/*
 * memory.c
 *		The registry's shared memory.
 *
 * LOCK_REGISTRY guards it all: the launcher's slot, the databases and the workers'
 * slots.  No other lock is taken under it.  On the frequent paths latches are set
 * after releasing it, so that the woken process does not run straight into it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shmem/registry/memory.h"

const char *const worker_kind_names[NUM_WORKER_KINDS] = {"delivery", "alerts", "functions", "mail", "relay"};

Registry registry;

void
registry_shmem_init(void)
{
	registry.launcher = shmem_struct("vector_webhooks launcher", sizeof(LauncherSlot));
	registry.databases = shmem_struct("vector_webhooks databases", MAX_DATABASES * sizeof(DatabaseStatus));
	registry.workers = shmem_struct("vector_webhooks workers", max_worker_processes * sizeof(WorkerSlot));
}

void
registry_unlock_and_wake(Latch *latch)
{
	shmem_unlock(LOCK_REGISTRY);
	if (latch != NULL)
		SetLatch(latch);
}

/*
 * shmem.c
 *		Setting up the extension's shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "shmem/allowances.h"
#include "shmem/features.h"
#include "shmem/registry.h"
#include "shmem/rejections.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"
#include "shmem/tracker.h"

#define TRANCHE_NAME "vector_webhooks"

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static LWLockPadded *locks;

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(registry_shmem_size());
	RequestAddinShmemSpace(tracker_shmem_size());
	RequestAddinShmemSpace(tenant_rates_shmem_size());
	RequestAddinShmemSpace(features_shmem_size());
	RequestAddinShmemSpace(allowances_shmem_size());
	RequestAddinShmemSpace(rejections_shmem_size());
	RequestNamedLWLockTranche(TRANCHE_NAME, NUM_SHARED_LOCKS);
}

static void
attach_memory(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	locks = GetNamedLWLockTranche(TRANCHE_NAME);
	registry_shmem_init();
	tracker_shmem_init();
	tenant_rates_shmem_init();
	features_shmem_init();
	allowances_shmem_init();
	rejections_shmem_init();
	LWLockRelease(AddinShmemInitLock);
}

void
shmem_install_hooks(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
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

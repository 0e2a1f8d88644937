/*
 * setup.c
 *		Setting up the extension's shared memory.
 *
 * The parts are made under AddinShmemInitLock, before any process can use them, so they take no lock of their own.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "shmem/allowances.h"
#include "shmem/closing.h"
#include "shmem/features.h"
#include "shmem/registry.h"
#include "shmem/rejections.h"
#include "shmem/setup.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"
#include "shmem/tracker.h"

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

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
	RequestAddinShmemSpace(closing_shmem_size());
	shmem_request_locks();
}

static void
attach_memory(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shmem_attach_locks();
	registry_shmem_init();
	tracker_shmem_init();
	tenant_rates_shmem_init();
	features_shmem_init();
	allowances_shmem_init();
	rejections_shmem_init();
	closing_shmem_init();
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

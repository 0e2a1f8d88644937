/*
 * wakes.c
 *		Telling a worker that it has work.
 *
 * LOCK_REGISTRY guards each slot's wakes.  No other lock is taken under it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "settings.h"
#include "shmem/registry/memory.h"

static bool
runs_here_as(const WorkerSlot *slot, WorkerKind kind)
{
	return slot_runs_in(slot, MyDatabaseId) && slot->status.job.kind == kind;
}

static WorkerSlot *
find_first_worker(WorkerKind kind)
{
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (runs_here_as(&registry.workers[i], kind) && registry.workers[i].status.job.index == 0)
			return &registry.workers[i];
	}
	return NULL;
}

static bool
job_owns(const WorkerJob *job, const pg_uuid_t *endpoint_id)
{
	return job->count == 1 || hash_bytes(endpoint_id->data, UUID_LEN) % job->count == (uint32) job->index;
}

bool
registry_owns(const pg_uuid_t *endpoint_id)
{
	return job_owns(registry_my_job(), endpoint_id);
}

/* Returns whether the worker got anything. */
static bool
post_wakes(WorkerSlot *slot, const Wake *wakes, int count, bool sweep)
{
	bool posted = sweep;

	slot->sweep |= sweep;
	for (int i = 0; i < count; i++)
	{
		if (!job_owns(&slot->status.job, &wakes[i].endpoint_id))
			continue;
		if (slot->wake_count < WAKES_PER_WORKER)
			slot->wakes[slot->wake_count++] = wakes[i];
		else
			slot->sweep = true;
		posted = true;
	}
	return posted;
}

void
registry_wake_delivery(const Wake *wakes, int count, bool sweep)
{
	Latch *latches[MAX_DELIVERY_WORKERS];
	int latch_count = 0;
	bool any_worker = false;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (!runs_here_as(&registry.workers[i], WORKER_DELIVERY))
			continue;
		any_worker = true;

		/* Switching on again brings a sweep, so until then senders are spared waking a process for nothing. */
		if (settings.enabled && post_wakes(&registry.workers[i], wakes, count, sweep))
			latches[latch_count++] = registry.workers[i].latch;
	}
	shmem_unlock(LOCK_REGISTRY);

	for (int i = 0; i < latch_count; i++)
		SetLatch(latches[i]);
	if (!any_worker)
		registry_announce();
}

void
registry_wake_side_worker(WorkerKind kind)
{
	DatabaseStatus *status;
	WorkerSlot *slot;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_note_use();
	if (status != NULL)
		status->wanted[kind] = true;
	slot = find_first_worker(kind);
	registry_unlock_and_wake(slot != NULL ? slot->latch : registry.launcher->latch);
}

void
registry_wake_for_trips(void)
{
	WorkerSlot *slot;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	slot = find_first_worker(WORKER_DELIVERY);
	if (slot != NULL)
		slot->trips = true;
	else
		registry_note_use();
	registry_unlock_and_wake(slot != NULL ? slot->latch : registry.launcher->latch);
}

/* *sweep and *trips are only ever set, so that the caller can gather them over several calls. */
int
registry_take_wakes(Wake wakes[WAKES_PER_WORKER], bool *sweep, bool *trips)
{
	int count;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	count = registry.my_slot->wake_count;
	memcpy(wakes, registry.my_slot->wakes, count * sizeof(Wake));
	*sweep |= registry.my_slot->sweep;
	*trips |= registry.my_slot->trips;
	registry.my_slot->wake_count = 0;
	registry.my_slot->sweep = registry.my_slot->trips = false;
	shmem_unlock(LOCK_REGISTRY);
	return count;
}

/* A side worker calls this before it looks for tasks. */
void
registry_take_wanted(void)
{
	DatabaseStatus *status;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(MyDatabaseId);
	if (status != NULL)
		status->wanted[registry.my_slot->status.job.kind] = false;
	shmem_unlock(LOCK_REGISTRY);
}

/* Can be read without a lock, as by a signal handler: true once this side worker has been asked for again. */
const volatile bool *
registry_wanted_flag(void)
{
	static const bool unknown = true;
	const DatabaseStatus *status;

	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	status = registry_find_database(MyDatabaseId);
	shmem_unlock(LOCK_REGISTRY);
	return status != NULL ? &status->wanted[registry.my_slot->status.job.kind] : &unknown;
}

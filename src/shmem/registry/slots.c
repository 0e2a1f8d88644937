/*
 * slots.c
 *		Which workers run, and with what job.
 *
 * LOCK_REGISTRY guards the slots.  No other lock is taken under it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "shmem/registry/memory.h"

/* Whether it was started for another value of vector.workers. */
static bool
is_outdated(const WorkerJob *job)
{
	return job->kind == WORKER_DELIVERY && job->count != registry.launcher->delivery_workers;
}

int
registry_list_workers(Oid database, WorkerStatus **list)
{
	int count = 0;

	*list = palloc(max_worker_processes * sizeof(WorkerStatus));
	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (slot_runs_in(&registry.workers[i], database))
			(*list)[count++] = registry.workers[i].status;
	}
	shmem_unlock(LOCK_REGISTRY);
	return count;
}

bool
registry_launcher_is_running(void)
{
	bool running;

	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	running = registry.launcher->latch != NULL;
	shmem_unlock(LOCK_REGISTRY);
	return running;
}

/* Runs at the exit of the launcher and of each worker. */
static void
leave(int code, Datum unused)
{
	DatabaseStatus *status;

	/* An error can end the process while it holds the lock. */
	LWLockReleaseAll();

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	if (registry.my_slot != NULL)
		registry.my_slot->status.pid = 0;
	else
		registry.launcher->latch = NULL;
	if (registry.my_slot != NULL && code == 0 && (status = registry_find_database(MyDatabaseId)) != NULL)
		status->orderly_exits++;
	registry_unlock_and_wake(registry.launcher->latch);
}

void
registry_join_as_launcher(void)
{
	before_shmem_exit(leave, 0);
	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	registry.launcher->latch = MyLatch;
	shmem_unlock(LOCK_REGISTRY);
}

/* Wakes the workers that were started for another count, so that they leave. */
void
registry_set_delivery_workers(int count)
{
	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	registry.launcher->delivery_workers = count;
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (registry.workers[i].status.pid != 0 && is_outdated(&registry.workers[i].status.job))
			SetLatch(registry.workers[i].latch);
	}
	shmem_unlock(LOCK_REGISTRY);
}

/* The same job, or jobs that divide the endpoints in different ways. */
bool
registry_jobs_conflict(const WorkerJob *a, const WorkerJob *b)
{
	return a->database == b->database && a->kind == b->kind && (a->index == b->index || a->count != b->count);
}

/* Fails on a conflict, which is what keeps an endpoint from ever having two owners. */
bool
registry_join(const WorkerJob *job)
{
	WorkerSlot *free_slot = NULL;
	DatabaseStatus *status;
	TimestampTz now = GetCurrentTimestamp();

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(MyDatabaseId);
	for (int i = 0; i < max_worker_processes && status != NULL; i++)
	{
		if (registry.workers[i].status.pid == 0)
			free_slot = &registry.workers[i];
		else if (registry_jobs_conflict(job, &registry.workers[i].status.job))
			status = NULL;
	}
	if (status != NULL && free_slot != NULL && status->disconnected_until <= clock_now())
	{
		registry.my_slot = free_slot;
		registry.my_slot->status =
			(WorkerStatus){.job = *job, .pid = MyProcPid, .started_at = now, .heartbeat_at = now};
		strlcpy(registry.my_slot->status.last_error, status->last_error[job->kind], ERROR_TEXT_SIZE);
		registry.my_slot->latch = MyLatch;
		registry.my_slot->sweep = registry.my_slot->trips = true;
		registry.my_slot->wake_count = 0;
		before_shmem_exit(leave, 0);
	}
	shmem_unlock(LOCK_REGISTRY);
	return registry.my_slot != NULL;
}

const WorkerJob *
registry_my_job(void)
{
	return &registry.my_slot->status.job;
}

/* The launcher removes a database that became a template or takes no more connections. */
bool
registry_must_disconnect(void)
{
	DatabaseStatus *status;
	Instant until;

	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	status = registry_find_database(MyDatabaseId);
	until = status == NULL || is_outdated(registry_my_job()) ? NEVER : status->disconnected_until;
	shmem_unlock(LOCK_REGISTRY);
	return until != 0 && until > clock_now();
}

void
registry_heartbeat(int in_flight, int capacity, bool stopping)
{
	TimestampTz now = GetCurrentTimestamp();

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	registry.my_slot->status.heartbeat_at = now;
	registry.my_slot->status.in_flight = in_flight;
	registry.my_slot->status.capacity = capacity;
	registry.my_slot->status.stopping = stopping;
	shmem_unlock(LOCK_REGISTRY);
}

void
registry_report_busy(double share)
{
	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	registry.my_slot->status.knows_busy = true;
	registry.my_slot->status.busy = share;
	shmem_unlock(LOCK_REGISTRY);
}

void
registry_report_awaited(XLogRecPtr lsn)
{
	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	registry.my_slot->status.awaited_lsn = lsn;
	shmem_unlock(LOCK_REGISTRY);
}

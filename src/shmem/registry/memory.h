/*
 * memory.h
 *		The registry's layout and its lock, for the files of this directory only.
 */
#ifndef VECTOR_REGISTRY_MEMORY_H
#define VECTOR_REGISTRY_MEMORY_H

#include "miscadmin.h"

#include "shmem/registry.h"
#include "shmem/shmem.h"

/* Room to tell databases that have no worker why not. */
#define MAX_DATABASES (max_worker_processes + 64)

typedef struct WorkerSlot
{
	WorkerStatus status;
	Latch *latch;
	bool sweep; /* read all of the queue: that was asked for, or some wakes did not fit */
	bool trips;
	int wake_count;
	Wake wakes[WAKES_PER_WORKER];
} WorkerSlot;

typedef struct LauncherSlot
{
	Latch *latch;
	int delivery_workers; /* its vector.workers; another process may have read a different value */
} LauncherSlot;

typedef struct Registry
{
	LauncherSlot *launcher;
	DatabaseStatus *databases; /* MAX_DATABASES of them */
	WorkerSlot *workers;	   /* max_worker_processes of them */
	WorkerSlot *my_slot;	   /* NULL unless this process is a worker that has joined */
} Registry;

extern Registry registry;

extern void registry_unlock_and_wake(Latch *latch);

/* These need the lock, and return NULL if the database has no place. */
extern DatabaseStatus *registry_find_database(Oid database);
extern DatabaseStatus *registry_note_use(void);

static inline bool
slot_runs_in(const WorkerSlot *slot, Oid database)
{
	return slot->status.pid != 0 && slot->status.job.database == database;
}

#endif

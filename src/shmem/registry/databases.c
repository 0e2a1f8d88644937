/*
 * databases.c
 *		Which databases have the extension.
 *
 * LOCK_REGISTRY guards the list.  No other lock is taken under it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shmem/registry/memory.h"

DatabaseStatus *
registry_find_database(Oid database)
{
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		if (registry.databases[i].database == database)
			return &registry.databases[i];
	}
	return NULL;
}

static DatabaseStatus *
find_or_add_database(Oid database)
{
	DatabaseStatus *status = registry_find_database(database);

	if (status == NULL && (status = registry_find_database(InvalidOid)) != NULL)
		*status = (DatabaseStatus){.database = database, .presence = PRESENCE_UNKNOWN};
	return status;
}

/* The caller uses the extension, so this database has it, whatever a worker found earlier. */
DatabaseStatus *
registry_note_use(void)
{
	DatabaseStatus *status = find_or_add_database(MyDatabaseId);

	if (status != NULL)
	{
		status->announcements++;
		if (status->presence == PRESENCE_ABSENT)
			status->presence = PRESENCE_UNKNOWN;
	}
	return status;
}

/* While a database has no worker every commit comes here, so the launcher is woken only for news. */
void
registry_announce(void)
{
	DatabaseStatus *status;
	bool is_news;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(MyDatabaseId);
	is_news = status == NULL || status->presence == PRESENCE_ABSENT;
	registry_note_use();
	registry_unlock_and_wake(is_news ? registry.launcher->latch : NULL);
}

/* Have this database's workers leave, and start none before then. */
void
registry_disconnect(Instant until)
{
	DatabaseStatus *status;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_note_use();
	if (status != NULL)
		status->disconnected_until = until;
	for (int i = 0; i < max_worker_processes; i++)
	{
		if (slot_runs_in(&registry.workers[i], MyDatabaseId))
			SetLatch(registry.workers[i].latch);
	}
	registry_unlock_and_wake(registry.launcher->latch);
}

bool
registry_database_status(Oid database, DatabaseStatus *status)
{
	DatabaseStatus *found;

	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	found = registry_find_database(database);
	*status = found != NULL ? *found : (DatabaseStatus){0};
	shmem_unlock(LOCK_REGISTRY);
	return found != NULL;
}

bool
registry_is_full(void)
{
	bool full;

	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	full = registry_find_database(InvalidOid) == NULL;
	shmem_unlock(LOCK_REGISTRY);
	return full;
}

bool
registry_add_database(Oid database)
{
	bool added;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	added = find_or_add_database(database) != NULL;
	shmem_unlock(LOCK_REGISTRY);
	return added;
}

/* With only_if_absent, a database stays if it has announced itself since a worker found no extension there. */
bool
registry_remove_database(Oid database, bool only_if_absent)
{
	DatabaseStatus *status;
	bool removed;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(database);
	removed = status != NULL && (!only_if_absent || status->presence == PRESENCE_ABSENT);
	if (removed)
		status->database = InvalidOid;
	shmem_unlock(LOCK_REGISTRY);
	return removed;
}

int
registry_list_databases(DatabaseStatus **list)
{
	int count = 0;

	*list = palloc(MAX_DATABASES * sizeof(DatabaseStatus));
	shmem_lock(LOCK_REGISTRY, LW_SHARED);
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		if (OidIsValid(registry.databases[i].database))
			(*list)[count++] = registry.databases[i];
	}
	shmem_unlock(LOCK_REGISTRY);
	return count;
}

void
registry_set_out_of_slots(Oid database, bool out_of_slots)
{
	DatabaseStatus *status;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(database);
	if (status != NULL)
		status->out_of_slots = out_of_slots;
	shmem_unlock(LOCK_REGISTRY);
}

uint32
registry_announcements(void)
{
	DatabaseStatus status;

	registry_database_status(MyDatabaseId, &status);
	return status.announcements;
}

/* announcements is what registry_announcements() said before the caller looked. */
void
registry_report_presence(bool installed, uint32 announcements)
{
	DatabaseStatus *status;

	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	status = registry_find_database(MyDatabaseId);
	if (status != NULL && (installed || status->announcements == announcements))
		status->presence = installed ? PRESENCE_INSTALLED : PRESENCE_ABSENT;
	registry_unlock_and_wake(registry.launcher->latch);
}

/*
 * errors.c
 *		A worker's last error, which outlives it for its successor and the doctor.
 *
 * LOCK_REGISTRY guards the errors.  No other lock is taken under it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "shmem/registry/memory.h"

void
registry_report_error(const char *message)
{
	size_t size = pg_mbcliplen(message, (int) strlen(message), ERROR_TEXT_SIZE - 1) + 1;
	DatabaseStatus *status;

	if (registry.my_slot == NULL)
		return;
	shmem_lock(LOCK_REGISTRY, LW_EXCLUSIVE);
	strlcpy(registry.my_slot->status.last_error, message, size);
	status = registry_find_database(MyDatabaseId);
	if (status != NULL)
		strlcpy(status->last_error[registry.my_slot->status.job.kind], message, size);
	shmem_unlock(LOCK_REGISTRY);
}

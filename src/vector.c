/*
 * vector.c
 *		The library's entry point.  docs/architecture.md explains how the parts fit.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "settings.h"
#include "shmem/setup.h"
#include "store/restore.h"
#include "worker/launcher/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	if (!process_shared_preload_libraries_in_progress)
		return;

	shmem_install_hooks();
	restore_detect();

	/* pg_upgrade runs both clusters, and neither may send. */
	if (!IsBinaryUpgrade)
		launcher_register();
}

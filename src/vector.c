/*
 * vector.c
 *		The library's entry point.  docs/architecture.md explains how the parts fit.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "settings.h"
#include "shmem/allowances.h"
#include "shmem/closing.h"
#include "shmem/features.h"
#include "shmem/registry.h"
#include "shmem/rejections.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"
#include "shmem/tracker.h"
#include "store/restore.h"
#include "worker/launcher/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static void
init_shared_memory(void)
{
	registry_shmem_init();
	tracker_shmem_init();
	tenant_rates_shmem_init();
	features_shmem_init();
	allowances_shmem_init();
	rejections_shmem_init();
	closing_shmem_init();
}

void
_PG_init(void)
{
	settings_define();
	if (!process_shared_preload_libraries_in_progress)
		return;

	shmem_install_hooks(init_shared_memory);
	restore_detect();

	/* pg_upgrade runs both clusters, and neither may send. */
	if (!IsBinaryUpgrade)
		launcher_register();
}

/*
 * launcher.c
 *		The process that starts all other workers.
 *
 * The launcher is connected to no database, so it cannot see extensions.  It
 * sends a delivery worker into each database once; the worker reports what it
 * found, and leaves if that was nothing.  After that a database comes to its
 * attention only when a backend there announces it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "base/clock.h"
#include "base/compat.h"
#include "settings.h"
#include "shmem/features.h"
#include "shmem/registry.h"
#include "shmem/tracker.h"
#include "worker/launcher/launcher.h"

#define LIBRARY_NAME "vector_webhooks"

/* A database copied from a template announces nothing until it is used. */
#define RELIST_MS 5000

/*
 * A worker that fails within SHORT_LIFE_MS of its start is restarted ever more
 * slowly.  That is longer than a request, since a worker that cannot write its
 * results, on a full disk say, repeats the same requests in each life.
 */
#define SHORT_LIFE_MS 60000
#define MIN_RESTART_MS 50
#define MAX_RESTART_MS 10000
#define BUSY_RETRY_MS 250

#define WORKERS_PER_DATABASE (MAX_DELIVERY_WORKERS + NUM_WORKER_KINDS)

/* A worker that the launcher keeps running: the delivery workers come first, then the side workers by kind. */
typedef struct Supervised
{
	BackgroundWorkerHandle *handle;
	Instant started_at;
	Instant not_before;
	int restart_ms;
	uint32 orderly_exits; /* the database's, when the worker started */
} Supervised;

typedef struct Database
{
	Oid oid;
	bool listed;		 /* found by the latest look at pg_database */
	bool visited;		 /* a worker was asked to look for the extension */
	Supervised *workers; /* while it is in the registry */
} Database;

PGDLLEXPORT void vector_webhooks_launcher_main(Datum unused);

static HTAB *databases;
static Instant current; /* the time, as last read */
static Instant next_round;

static BackgroundWorker
describe_worker(const char *kind, const char *function)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART};

	snprintf(worker.bgw_name, BGW_MAXLEN, "vector %s", kind);
	snprintf(worker.bgw_type, BGW_MAXLEN, "vector %s", kind);
	strlcpy(worker.bgw_library_name, LIBRARY_NAME, sizeof(worker.bgw_library_name));
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

void
launcher_register(void)
{
	BackgroundWorker worker = describe_worker("launcher", "vector_webhooks_launcher_main");

	worker.bgw_restart_time = 1;
	RegisterBackgroundWorker(&worker);
}

bool
launcher_database_is_claimed(Oid database)
{
	LOCKTAG tag;

	/* The lock that every new connection takes. */
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

/* Have the next round begin by this time. */
static void
come_back_at(Instant time)
{
	next_round = Min(next_round, time);
}

/* Templates are left alone: a worker there would delay every CREATE DATABASE. */
static void
list_databases(void)
{
	MemoryContext caller_context = CurrentMemoryContext;
	HASH_SEQ_STATUS known;
	Database *database;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	hash_seq_init(&known, databases);
	while ((database = hash_seq_search(&known)) != NULL)
		database->listed = false;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);
		bool found;

		if (!row->datallowconn || row->datistemplate || database_is_invalid_form(row))
			continue;
		database = hash_search(databases, &row->oid, HASH_ENTER, &found);
		if (!found)
			*database = (Database){.oid = row->oid};
		database->listed = true;
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller_context);
}

/* On finding that it has ended, also decides how soon its successor may start. */
static bool
worker_is_running(Supervised *supervised, Oid database)
{
	DatabaseStatus status;
	pid_t pid;

	if (supervised->handle == NULL)
		return false;
	if (GetBackgroundWorkerPid(supervised->handle, &pid) != BGWH_STOPPED)
		return true;

	pfree(supervised->handle);
	supervised->handle = NULL;
	if (current >= clock_after_ms(supervised->started_at, SHORT_LIFE_MS))
		supervised->restart_ms = 0;
	else if (registry_database_status(database, &status) && status.orderly_exits != supervised->orderly_exits)
		supervised->restart_ms = MIN_RESTART_MS;
	else
		supervised->restart_ms = Min(Max(2 * supervised->restart_ms, MIN_RESTART_MS), MAX_RESTART_MS);
	supervised->not_before = clock_after_ms(current, supervised->restart_ms);
	return false;
}

/* The registry also knows the workers of an earlier launcher, and those left from another vector.workers. */
static bool
job_is_blocked(const WorkerJob *job, const WorkerStatus *running, int running_count)
{
	for (int i = 0; i < running_count; i++)
	{
		if (registry_jobs_conflict(job, &running[i].job))
			return true;
	}
	return false;
}

static const char *
main_function(WorkerKind kind)
{
	if (kind == WORKER_DELIVERY)
		return "vector_webhooks_delivery_main";
	return kind == WORKER_RELAY ? "vector_webhooks_relay_main" : "vector_webhooks_side_main";
}

/* Returns false if the server has no slot for the worker. */
static bool
start_worker(Supervised *supervised, const WorkerJob *job, const DatabaseStatus *status)
{
	BackgroundWorker worker = describe_worker(worker_kind_names[job->kind], main_function(job->kind));
	MemoryContext caller_context;
	bool registered;

	if (current < supervised->not_before || launcher_database_is_claimed(job->database))
	{
		come_back_at(current < supervised->not_before ? supervised->not_before :
														clock_after_ms(current, BUSY_RETRY_MS));
		return true;
	}

	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, job, sizeof(*job));
	caller_context = MemoryContextSwitchTo(TopMemoryContext);
	registered = RegisterDynamicBackgroundWorker(&worker, &supervised->handle);
	MemoryContextSwitchTo(caller_context);

	supervised->started_at = current;
	supervised->orderly_exits = status->orderly_exits;
	if (!registered)
		come_back_at(clock_after_ms(current, BUSY_RETRY_MS));
	return registered;
}

/* One delivery worker until it has found the extension; then all of them, and the side workers that have work. */
static void
start_missing_workers(Database *database, const DatabaseStatus *status)
{
	bool installed = status->presence == PRESENCE_INSTALLED;
	bool had_slots = true;
	WorkerStatus *running;
	int running_count = registry_list_workers(database->oid, &running);

	if (database->workers == NULL)
		database->workers = MemoryContextAllocZero(TopMemoryContext, WORKERS_PER_DATABASE * sizeof(Supervised));

	for (int i = 0; i < WORKERS_PER_DATABASE; i++)
	{
		WorkerJob job = {database->oid, WORKER_DELIVERY, i, settings.workers};
		bool wanted = i < (installed ? settings.workers : 1);

		if (i >= MAX_DELIVERY_WORKERS)
		{
			job = (WorkerJob){database->oid, i - MAX_DELIVERY_WORKERS, 0, 1};
			wanted = installed && settings.enabled && status->wanted[job.kind];
		}
		if (!worker_is_running(&database->workers[i], database->oid) && wanted &&
			status->disconnected_until <= current && !job_is_blocked(&job, running, running_count))
			had_slots &= start_worker(&database->workers[i], &job, status);
	}
	if (status->disconnected_until > current)
		come_back_at(status->disconnected_until);

	if (!had_slots && !status->out_of_slots)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("no free background worker slot for webhooks in the database with OID %u", database->oid),
				errhint("Raise max_worker_processes and restart the server."));
	if (had_slots == status->out_of_slots)
		registry_set_out_of_slots(database->oid, !had_slots);
}

/* Those that still run leave by themselves, once their database is out of the registry. */
static void
forget_workers(Database *database)
{
	if (database->workers == NULL)
		return;
	for (int i = 0; i < WORKERS_PER_DATABASE; i++)
	{
		if (database->workers[i].handle != NULL)
			pfree(database->workers[i].handle);
	}
	pfree(database->workers);
	database->workers = NULL;
}

/*
 * Keep workers in the registry's databases, and take out those that are gone or lack the extension.
 * Returns whether a worker is on its way to look for the extension.
 */
static bool
serve_registered_databases(const DatabaseStatus *statuses, int count)
{
	bool visiting = false;

	for (int i = 0; i < count; i++)
	{
		const DatabaseStatus *status = &statuses[i];
		Database *database = hash_search(databases, &status->database, HASH_FIND, NULL);
		bool listed = database != NULL && database->listed;

		if (listed && status->presence != PRESENCE_ABSENT)
		{
			database->visited = true;
			start_missing_workers(database, status);
			visiting |= status->presence == PRESENCE_UNKNOWN && database->workers[0].restart_ms == 0 &&
						status->disconnected_until <= current;
		}
		else if (registry_remove_database(status->database, listed))
		{
			tracker_forget_database(status->database);
			features_forget_database(status->database);
			if (database != NULL)
				forget_workers(database);
		}
	}
	return visiting;
}

/* Have a worker look into the next new database: one at a time, so that a server with many keeps its worker slots. */
static void
visit_new_databases(bool visiting)
{
	HASH_SEQ_STATUS known;
	Database *database;

	hash_seq_init(&known, databases);
	while ((database = hash_seq_search(&known)) != NULL)
	{
		if (!database->listed)
		{
			forget_workers(database);
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		}
		else if (!database->visited && !visiting && registry_add_database(database->oid))
		{
			visiting = true;
			come_back_at(current);
		}
	}
}

void
vector_webhooks_launcher_main(Datum unused)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	MemoryContext round_context = AllocSetContextCreate(TopMemoryContext, "vector launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	registry_join_as_launcher();
	databases = hash_create("vector databases", 64, &control, HASH_ELEM | HASH_BLOBS);

	while (!ShutdownRequestPending)
	{
		DatabaseStatus *statuses;
		int count;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		registry_set_delivery_workers(settings.workers);
		MemoryContextReset(round_context);
		MemoryContextSwitchTo(round_context);
		current = clock_now();
		next_round = clock_after_ms(current, RELIST_MS);

		/* In this order, so that a database that announced itself is also listed. */
		count = registry_list_databases(&statuses);
		list_databases();
		visit_new_databases(serve_registered_databases(statuses, count));

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 clock_ms_until(current, next_round, RELIST_MS), WAIT_EVENT_NAMED("VectorLauncherMain"));
		ResetLatch(MyLatch);
	}

	/* With status 0 the postmaster would never restart it after pg_terminate_backend(). */
	proc_exit(1);
}

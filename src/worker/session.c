/*
 * session.c
 *		A worker's connection to its database.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/pmsignal.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/clock.h"
#include "base/compat.h"
#include "store/calls.h"
#include "store/catalog.h"
#include "store/durability.h"
#include "store/restore.h"
#include "store/subtransaction.h"
#include "worker/launcher/launcher.h"
#include "worker/session.h"

/* A longer wait for the standby is reported to the doctor. */
#define QUIET_WAIT_MS 1000

/* How often to look whether DROP DATABASE waits for us.  It gives up after five seconds. */
#define CLAIM_CHECK_MS 200

static Oid extension;
static int reloads;
static MemoryContext outer_context;

/* These overrule ALTER DATABASE ... SET, which the database's owner controls. */
static const char *const session_settings[][2] = {
	{"role", "none"},
	{"search_path", "pg_catalog, pg_temp"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"synchronous_commit", "off"},
	{"statement_timeout", "0"},
	{"lock_timeout", "0"},
	{"jit", "off"},
	{"max_parallel_workers_per_gather", "0"},
	{"standard_conforming_strings", "on"},
#ifdef HAVE_TRANSACTION_TIMEOUT
	{"transaction_timeout", "0"},
#endif
};

static void
connect_to(const WorkerJob *job)
{
	uint32 announcements;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(job->database, InvalidOid, 0);

	/* A task can be cut short and run again.  Requests on the network get some time to finish. */
	if (job->kind == WORKER_DELIVERY || job->kind == WORKER_MAIL)
		pqsignal(SIGTERM, SignalHandlerForShutdownRequest);

	pgstat_report_appname(MyBgworkerEntry->bgw_name);
	announcements = registry_announcements();
	StartTransactionCommand();
	for (size_t i = 0; i < lengthof(session_settings); i++)
		SetConfigOption(session_settings[i][0], session_settings[i][1], PGC_SUSET, PGC_S_SESSION);
	durable_init();
	extension = catalog_extension();
	CommitTransactionCommand();
	registry_report_presence(OidIsValid(extension), announcements);
}

static void
note_restore(void *unused)
{
	CALL_SQL(note_restore, ARG(Int64GetDatum(restore_mark())));
}

/* Only pg_upgrade needs the note, so failing to make it stops nothing. */
static void
try_to_note_restore(const WorkerJob *job)
{
	ErrorData *error;

	if (restore_mark() != 0 && job->kind == WORKER_DELIVERY && job->index == 0 &&
		(error = subtransaction_try(note_restore, NULL)) != NULL)
		ereport(WARNING, errmsg("could not note in the database that the server was restored: %s", error->message));
}

/* Senders go on with the last release's tables, but workers know only those of their own version. */
static bool
await_update(const WorkerJob *job)
{
	while (!session_should_stop())
	{
		if (session_begin("checking the extension's version"))
		{
			bool is_current = catalog_is_current();

			if (is_current)
				try_to_note_restore(job);
			session_commit();
			if (is_current)
				return true;
		}
		pgstat_report_activity(STATE_RUNNING, "waiting for ALTER EXTENSION UPDATE");
		registry_heartbeat(0, 0, false);
		session_wait(PGINVALID_SOCKET, CLAIM_CHECK_MS);
	}
	return false;
}

void
session_run(void (*work)(void))
{
	WorkerJob job;

	memcpy(&job, MyBgworkerEntry->bgw_extra, sizeof(job));
	connect_to(&job);
	if (!OidIsValid(extension) || !registry_join(&job))
		proc_exit(0);

	MemoryContextSwitchTo(TopMemoryContext);
	PG_TRY();
	{
		if (await_update(&job))
			work();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopMemoryContext);
		HOLD_INTERRUPTS();
		LWLockReleaseAll();
		registry_report_error(CopyErrorData()->message);
		PG_RE_THROW();
	}
	PG_END_TRY();
	durable_flush_all();
	proc_exit(0);
}

bool
session_begin(const char *activity)
{
	outer_context = CurrentMemoryContext;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();

	if (catalog_lock(false) && catalog_extension() == extension)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		pgstat_report_activity(STATE_RUNNING, activity);
		return true;
	}

	/* What is in flight belongs to tables that are gone. */
	if (catalog_extension() != extension)
	{
		uint32 announcements = registry_announcements();

		AcceptInvalidationMessages();
		registry_report_presence(OidIsValid(catalog_extension()), announcements);
		proc_exit(0);
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(outer_context);
	return false;
}

void
session_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	pgstat_report_activity(STATE_IDLE, NULL);
	MemoryContextSwitchTo(outer_context);
}

void
session_abort(void)
{
	AbortOutOfAnyTransaction();
	pgstat_report_activity(STATE_IDLE, NULL);
	MemoryContextSwitchTo(outer_context);
}

void
session_refresh_snapshot(void)
{
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

bool
session_should_stop(void)
{
	static Instant check_at = AT_ONCE;
	static bool stopping = false;
	Instant now = clock_now();

	CHECK_FOR_INTERRUPTS();
	if (!PostmasterIsAlive())
		proc_exit(1);
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		reloads++;
	}
	if (now >= check_at)
	{
		check_at = clock_after_ms(now, CLAIM_CHECK_MS);
		stopping |= launcher_database_is_claimed(MyDatabaseId);
	}
	stopping |= ShutdownRequestPending || registry_must_disconnect();

	/* Autovacuum goes by these statistics.  The call limits its own rate. */
	pgstat_report_stat(false);
	return stopping;
}

int
session_reloads(void)
{
	return reloads;
}

/* WaitLatchOrSocket() would make a new set for each wait, in five system calls. */
static WaitEventSet *
events_with(pgsocket fd)
{
	static WaitEventSet *events;

	if (events == NULL)
	{
		events = CreateWaitEventSet(LASTING_WAIT_EVENT_SET, 3);
		AddWaitEventToSet(events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		AddWaitEventToSet(events, WL_SOCKET_READABLE, fd, NULL, NULL);
	}
	return events;
}

void
session_wait(pgsocket fd, long timeout_ms)
{
	uint32 name = WAIT_EVENT_NAMED("VectorWorkerMain");
	WaitEvent event;

	if (fd == PGINVALID_SOCKET)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout_ms, name);
	else
		(void) WaitEventSetWait(events_with(fd), timeout_ms, &event, 1, name);
	ResetLatch(MyLatch);
}

bool
session_await_durable(void)
{
	XLogRecPtr lsn = durable_flush(durable_end_of_wal());
	Instant quiet_until = clock_after_ms(clock_now(), QUIET_WAIT_MS);
	bool confirmed;

	while (!(confirmed = durable_is_confirmed(lsn)) && !session_should_stop())
	{
		bool away = clock_now() >= quiet_until;

		if (away)
			registry_report_awaited(lsn);
		registry_heartbeat(0, 0, false);
		session_wait(PGINVALID_SOCKET, away ? STANDBY_AWAY_POLL_MS : STANDBY_POLL_MS);
	}
	registry_report_awaited(InvalidXLogRecPtr);
	return confirmed;
}

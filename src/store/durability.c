/*
 * durability.c
 *		Making sure that neither a crash nor a failover can take back what is about to go out.
 *
 * That a row is visible does not mean that the standby has it: its commit may
 * have been asynchronous, as all of the workers' are, or its wait for the
 * standby may have been cancelled, or ended by a restart.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lwlock.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "store/durability.h"

/* A setting of the role, or of the session, keeps the database's synchronous_commit from us. */
static bool default_is_hidden;
static bool initialized;

void
durable_init(void)
{
	const char *query = "SELECT FROM pg_catalog.pg_settings WHERE name = 'synchronous_commit'"
						" AND source IN ('user', 'database user', 'client', 'session')";

	/* Workers have overruled the setting, which leaves no trace of its source. */
	if (MyBgworkerEntry != NULL)
		query = psprintf("SELECT FROM pg_db_role_setting, unnest(setconfig) setting WHERE setrole = %u"
						 " AND setdatabase IN (0, %u) AND starts_with(setting, 'synchronous_commit=')",
						 BOOTSTRAP_SUPERUSERID, MyDatabaseId);

	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(query, true, 1);
	default_is_hidden = SPI_processed > 0;
	PopActiveSnapshot();
	SPI_finish();
	initialized = true;
}

/* The insert position could point past a page header, to where no record has reached yet. */
XLogRecPtr
durable_end_of_wal(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		return end - SizeOfXLogLongPHD;
	return end % XLOG_BLCKSZ == SizeOfXLogShortPHD ? end - SizeOfXLogShortPHD : end;
}

void
durable_flush_all(void)
{
	XLogFlush(durable_end_of_wal());
}

/* What an ordinary session's commit waits for.  Workers overrule synchronous_commit, so its default counts. */
static int
wait_mode(void)
{
	const char *level;

	if (max_wal_senders == 0 || SyncRepStandbyNames == NULL || SyncRepStandbyNames[0] == '\0')
		return SYNC_REP_NO_WAIT;
	if (!initialized)
		durable_init();
	level = default_is_hidden ? "on" : GetConfigOptionResetString("synchronous_commit");
	if (strcmp(level, "off") == 0 || strcmp(level, "local") == 0)
		return SYNC_REP_NO_WAIT;
	return strcmp(level, "remote_write") == 0 ? SYNC_REP_WAIT_WRITE : SYNC_REP_WAIT_FLUSH;
}

/* PostgreSQL keeps no position for a synchronous commit, but has flushed it before it is visible. */
XLogRecPtr
durable_flush(XLogRecPtr commit)
{
	XLogFlush(commit);
	return GetFlushRecPtr(NULL);
}

/* This is the position that releases waiting commits, so it follows quorums and priorities.  A restart zeroes it. */
bool
durable_is_confirmed(XLogRecPtr lsn)
{
	int mode = wait_mode();
	bool confirmed;

	if (mode == SYNC_REP_NO_WAIT)
		return true;
	LWLockAcquire(SyncRepLock, LW_SHARED);
	confirmed = WalSndCtl->lsn[mode] >= lsn;
	LWLockRelease(SyncRepLock);
	return confirmed;
}

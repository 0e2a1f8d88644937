/*
 * session.h
 *		A worker's connection to its database.
 */
#ifndef VECTOR_SESSION_H
#define VECTOR_SESSION_H

#include "shmem/registry.h"

/*
 * Connect, join the registry, run work() and exit.  Exits at once if the
 * database lacks the extension or the job is taken.  An error also ends the
 * process, and the launcher starts another.
 */
extern void session_run(void (*work)(void));

/*
 * Start a transaction with a snapshot, as a superuser with a safe search_path.
 * Returns false, with none open, while DDL has the extension locked.  Exits if
 * the extension was dropped or replaced.  Memory allocated until
 * session_commit() is freed there.  pg_stat_activity shows activity as the query.
 */
extern bool session_begin(const char *activity);

/* Commit without waiting for the disk, unless the transaction called ForceSyncCommit(). */
extern void session_commit(void);

/* After an error was caught between session_begin() and the end of session_commit(). */
extern void session_abort(void);

/* Take a new snapshot, which also shows this transaction's own changes. */
extern void session_refresh_snapshot(void);

/* With no transaction open, wait until every commit that was seen is safe.  False if told to stop first. */
extern bool session_await_durable(void);

/* Handle signals.  Returns true once the worker should finish what it has begun and exit. */
extern bool session_should_stop(void);

/* How often session_should_stop() has read the settings anew. */
extern int session_reloads(void);

/*
 * Wait for the latch, for fd to be readable (unless PGINVALID_SOCKET), or for
 * the timeout.  The first fd is kept, so a process must always pass the same.
 */
extern void session_wait(pgsocket fd, long timeout_ms);

#endif

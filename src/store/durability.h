/*
 * durability.h
 *		Making sure that neither a crash nor a failover can take back what is about to go out.
 */
#ifndef VECTOR_DURABILITY_H
#define VECTOR_DURABILITY_H

#include "access/xlogdefs.h"

/* Standbys confirm without waking us, so we poll: this often at first, and this often once one is away. */
#define STANDBY_POLL_MS 1
#define STANDBY_AWAY_POLL_MS 20

/* Once, in a transaction.  Only a worker has to call it. */
extern void durable_init(void);

extern XLogRecPtr durable_end_of_wal(void);

/* Flush the WAL for every commit that this process has seen. */
extern void durable_flush_all(void);

/*
 * Flush the WAL up to the given commit.  Returns the position that a
 * synchronous standby must have before that commit, and every synchronous one
 * that is visible by now, can be relied on.
 */
extern XLogRecPtr durable_flush(XLogRecPtr commit);

/* Does not wait.  Always true where commits wait for no standby. */
extern bool durable_is_confirmed(XLogRecPtr lsn);

#endif

/*
 * batch.h
 *		Storing the messages that were fetched from an outbox.
 */
#ifndef VECTOR_BATCH_H
#define VECTOR_BATCH_H

#include "utils/uuid.h"

#include "filter/accounts.h"
#include "worker/relay/link.h"

/* How far a relay has got.  All zero at first. */
typedef struct Progress
{
	PGresult *batch; /* the last that was fetched, or NULL */
	int num_stored;	 /* how many of its messages were stored, which the outbox has yet to delete */
	bool goes_on;	 /* from that batch; otherwise the outbox is read from its start */
	bool is_old;	 /* the outbox is that of 0.2.0, which has no lease and is always read from its start */
} Progress;

/* Ask for the next batch, and have the outbox delete what was stored. */
extern void batch_request(Link *link, const Progress *progress);

/* Ask how many messages wait, and for how many microseconds the oldest has. */
extern void batch_request_count(Link *link, const Progress *progress);

/* How many messages it has. */
extern int batch_size(const PGresult *batch);

/*
 * Store each message, or reject it if it can never be accepted.  Needs an open
 * transaction.  Any other error is raised, and the batch is fetched again later.
 * Returns how many it dealt with, from the first on: fewer than all if they are slow.
 */
extern int batch_store(const pg_uuid_t *relay_id, const PGresult *batch, Accounts *accounts);

#endif

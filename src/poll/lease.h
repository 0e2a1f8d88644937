/*
 * lease.h
 *		A delivery that a poller has, and the ways in which that ends.
 */
#ifndef VECTOR_LEASE_H
#define VECTOR_LEASE_H

#include "nodes/pg_list.h"

#include "store/store.h"

/* Leases that are being ended together. */
typedef struct Settlement
{
	Store *store;
	TimestampTz now;
	List *ended; /* those that had an ordering key */
} Settlement;

/* All of these return false, and change nothing, if another transaction has the row. */
extern bool lease_begin(Store *store, Row *delivery, const Row *message, TimestampTz now, int64 length);
extern bool lease_succeed(Settlement *settlement, Row *delivery);
extern bool lease_fail(Settlement *settlement, Row *delivery, Datum error);
extern bool lease_expire(Settlement *settlement, Row *delivery);

/* For a delivery of which no request can be built.  That is no attempt. */
extern bool lease_give_up(Settlement *settlement, Row *delivery, const char *error);

/* Let go what waited behind the deliveries that have ended. */
extern void lease_finish(Settlement *settlement);

static inline TimestampTz
lease_end(const Row *delivery)
{
	return row_time(delivery, QUEUE_DUE_AT) - DUE_LEASED;
}

#endif

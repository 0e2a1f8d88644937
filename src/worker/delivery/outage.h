/*
 * outage.h
 *		Giving up on endpoints that keep failing.
 */
#ifndef VECTOR_OUTAGE_H
#define VECTOR_OUTAGE_H

#include "queue/history.h"
#include "worker/delivery/attempt.h"

/* Bring the lane up to date with its endpoint's row. */
extern void outage_load(Store *store, Lane *lane, const Row *endpoint);

extern void outage_count(const Attempt *attempt, Ending ending);

/* For an endpoint that fetches.  The second returns when the silence would disable it. */
extern void outage_count_polled(Lane *lane, const Polling *polling);
extern Instant outage_count_silence(Lane *lane, TimestampTz since);
extern void outage_end_silence(Lane *lane);

/* After an expiry: the next outage starts afresh. */
extern void outage_clear(Lane *lane);

extern bool outages_are_unsaved(void);

/* Write what changed, and disable the endpoints that are due for it.  No store may be open. */
extern void outages_save(void);

/* After the end of that transaction. */
extern void outages_settle(bool committed);

#endif

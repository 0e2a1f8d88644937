/*
 * timeshift.h
 *		Keeping the queue going when the time of day is set.
 */
#ifndef VECTOR_TIMESHIFT_H
#define VECTOR_TIMESHIFT_H

#include "store/store.h"
#include "worker/delivery/lane.h"

/* Whether the time of day has jumped since the last call.  The first call says yes, since nobody knows. */
extern bool timeshift_noticed(void);

/* The time of day just after the last jump, or 0.  Spans that begin before it have no meaning. */
extern TimestampTz timeshift_steady_since(void);

/* Has the lane mended if a row that is not due needs it: its transaction may have been open across the jump. */
extern void timeshift_check(Lane *lane, Row *delivery, TimestampTz now);

/* Reckon a batch of those anew, from lane->shift_from on.  The lane gets another turn if there is more to do. */
extern void timeshift_mend(Store *store, Lane *lane, TimestampTz now);

#endif

/*
 * start.h
 *		Starting the requests that are ready, once nothing can take their deliveries back.
 */
#ifndef VECTOR_START_H
#define VECTOR_START_H

#include "access/xlogdefs.h"
#include "lib/ilist.h"

#include "base/clock.h"

/* Take over the attempts.  commit is the last asynchronous one that they depend on. */
extern void start_add(dlist_head *ready, XLogRecPtr commit);

/* Start those that may go.  Call it again by start_due_at(). */
extern void start_confirmed(Instant now);
extern Instant start_due_at(Instant now);

/* Whether a synchronous standby is away, so that there is no point in picking. */
extern bool start_is_stalled(void);

extern void start_put_back_all(void);

#endif

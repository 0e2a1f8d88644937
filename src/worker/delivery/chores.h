/*
 * chores.h
 *		What a delivery worker does besides delivering.
 */
#ifndef VECTOR_CHORES_H
#define VECTOR_CHORES_H

#include "base/clock.h"

#define CHORES_INTERVAL_MS 1000

/* Some feature has tripped, or the time of day was set. */
extern void chores_note_trips(void);
extern void chores_note_timeshift(void);

/* Do those that are due. */
extern void chores_run(Instant now);
extern Instant chores_due_at(void);

/* The last chance for those that a successor could not do. */
extern void chores_finish(void);

#endif

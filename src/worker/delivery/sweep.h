/*
 * sweep.h
 *		Finding the work that no commit announced.
 */
#ifndef VECTOR_SWEEP_H
#define VECTOR_SWEEP_H

#include "base/clock.h"

/* Some wakes were lost: sweep soon. */
extern void sweep_request(void);

/* The same, and have each lane check its due times against the time of day. */
extern void sweep_request_for_timeshift(void);

/* Some transaction has ended: sweep when it is time for a routine one. */
extern void sweep_suggest(void);

extern Instant sweep_due_at(void);

/* Do a part of the sweep. */
extern void sweep_step(void);

#endif

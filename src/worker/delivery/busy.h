/*
 * busy.h
 *		The share of its time in which the worker is not waiting for something to do.
 */
#ifndef VECTOR_BUSY_H
#define VECTOR_BUSY_H

#include "base/clock.h"

/* Call in each round of the main loop, with the microseconds that it has waited. */
extern void busy_note_round(Instant now, int64 waited);

#endif

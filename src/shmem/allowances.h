/*
 * allowances.h
 *		Limits on what strangers ask of backends, kept without a write to disk.
 */
#ifndef VECTOR_ALLOWANCES_H
#define VECTOR_ALLOWANCES_H

#include "base/clock.h"

extern void allowances_shmem_init(void);

/*
 * An allowance holds a minute, and refills as time passes.  This takes cost_us
 * from it and returns 0, or takes nothing and returns the microseconds until
 * there is enough.  With overdraw it always takes, and the debt delays others.
 */
extern int64 allowances_draw(uint64 key, int64 cost_us, bool overdraw);

#endif

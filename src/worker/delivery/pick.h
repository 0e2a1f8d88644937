/*
 * pick.h
 *		Choosing the deliveries that go out next.
 */
#ifndef VECTOR_PICK_H
#define VECTOR_PICK_H

#include "base/clock.h"

/* Visit some of the lanes in line, and hand what is ready to start_add(). */
extern void pick_round(void);

/* When pick_round() should next be called. */
extern Instant pick_due_at(void);

#endif

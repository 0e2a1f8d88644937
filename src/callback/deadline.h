/*
 * deadline.h
 *		Holding a user's function to vector.function_timeout.
 */
#ifndef VECTOR_CALLBACK_DEADLINE_H
#define VECTOR_CALLBACK_DEADLINE_H

extern void deadline_start(void);

/* Returns whether the time ran out.  Stopping twice does no harm. */
extern bool deadline_stop(void);

#endif

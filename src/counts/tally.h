/*
 * tally.h
 *		Seeing that a row which C writes to the log is counted once.
 */
#ifndef VECTOR_TALLY_H
#define VECTOR_TALLY_H

#include "store/store.h"

/* Call these on a finished row, just before it is inserted. */
extern void tally_message(Store *store, Row *message);
extern void tally_history(Store *store, Row *history);

/* For a successful attempt: the microseconds from when its delivery was first due until its end. */
extern int64 tally_delay(const Row *history);

#endif

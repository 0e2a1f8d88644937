/*
 * record.h
 *		Writing the results of attempts, in batches.
 */
#ifndef VECTOR_RECORD_H
#define VECTOR_RECORD_H

#include "worker/delivery/attempt.h"

extern void record_add(Attempt *attempt);

/* When record_results() should next be called.  With idle, nothing more is on its way to join the batch. */
extern Instant record_due_at(bool idle);

extern void record_results(Instant now);

/* What follows from results that a poller has written. */
extern void record_polled_success(Store *store, Lane *lane);
extern void record_note_failure(void);

/* Whether an attempt has failed since the second was last called. */
extern bool record_saw_failure(void);
extern void record_forget_failure(void);

#endif

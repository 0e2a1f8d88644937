/*
 * history.h
 *		Writing what happened to a delivery.
 */
#ifndef VECTOR_HISTORY_H
#define VECTOR_HISTORY_H

#include "store/store.h"

typedef enum Ending
{
	ENDING_NONE,
	ENDING_SUCCEEDED,
	ENDING_FAILED,
	ENDING_CANCELLED
} Ending;

/* What came of an attempt. */
typedef struct Result
{
	const pg_uuid_t *delivery_id;
	const pg_uuid_t *message_id;
	const pg_uuid_t *endpoint_id;
	NullableDatum tenant;
	char kind;
	int number;
	TimestampTz delayed_until; /* the message's, or -infinity */
	TimestampTz started_at;
	int64 duration; /* in microseconds */
	bool success;
	bool is_gone;
	int status;		   /* or NO_ANSWER */
	const char *cause; /* these two only for a failure */
	const char *error;
	Span response; /* start is NULL for none */
} Result;

/* Rows are written in batches.  One at a time, an error comes from the call that it is about. */
extern void history_write_singly(bool singly);

/* With an ending, the caller has deleted the delivery from the queue, and these see to all that follows. */
extern void history_add_attempt(Store *store, const Result *result, Ending ending);
extern void history_add_ending(Store *store, const Row *delivery, Ending ending, const char *reason);

#endif

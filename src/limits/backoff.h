/*
 * backoff.h
 *		How long a delivery waits before its next attempt.  Times are in microseconds.
 */
#ifndef VECTOR_BACKOFF_H
#define VECTOR_BACKOFF_H

#define MAX_RETRIES 50
#define MAX_RETRY_WAIT (INT64CONST(30) * 24 * 3600 * 1000000)
#define MAX_RETRY_AFTER (INT64CONST(24) * 3600 * 1000000)

/* The wait after the last attempt. */
#define NO_RETRY (-1)

typedef struct RetrySchedule
{
	int count;
	int64 waits[MAX_RETRIES];
} RetrySchedule;

/* The planned wait after a failure, given the number of failures before it. */
extern int64 backoff_scheduled(const RetrySchedule *schedule, int earlier_failures);

/* The same for all that has no schedule, such as vector_publish, tasks and handlers: 1, 2, 4... seconds, and at most an
 * hour. */
extern int64 backoff_exponential(int earlier_failures);

/* Spread a planned wait by 10 % either way, by a number in [0, 1), and lengthen it to retry_after. */
extern int64 backoff_wait(int64 planned, double random, int64 retry_after);

/* Read a Retry-After header, in seconds or as a date.  0 if it is neither. */
extern int64 backoff_parse_retry_after(const char *value, int64 unix_seconds);

#endif

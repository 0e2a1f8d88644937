/*
 * line.h
 *		The line of pending deliveries that share an endpoint and an ordering key.
 */
#ifndef VECTOR_LINE_H
#define VECTOR_LINE_H

#include "store/store.h"

typedef enum Unparking
{
	NOTHING_PARKED,
	UNPARKED,
	UNPARK_LATER /* another transaction is changing the row */
} Unparking;

extern int64 line_position(const Row *delivery);

/* These two share one scan.  Each returns NULL if there is no such delivery. */
extern Row *line_predecessor(Store *store, const Row *delivery);
extern Row *line_first_after(Store *store, const pg_uuid_t *endpoint_id, Datum key, int64 position);

/* If another transaction has the row locked, it stays as it is. */
extern void line_park(Store *store, Row *delivery);
extern Unparking line_unpark_first_after(Store *store, const pg_uuid_t *endpoint_id, Datum key, int64 position,
										 TimestampTz now);

/* Asks the worker to unpark the first of the line.  The caller wakes it. */
extern void line_leave_note(Store *store, const pg_uuid_t *endpoint_id, Datum key);

#endif

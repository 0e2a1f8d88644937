/*
 * cursor.h
 *		Where the next poll of an endpoint starts to read.
 */
#ifndef VECTOR_CURSOR_H
#define VECTOR_CURSOR_H

#include "utils/timestamp.h"
#include "utils/uuid.h"

/* Moves the cursor past what has gone since, and returns it.  No delivery but a test is due before it. */
extern TimestampTz cursor_advance(const pg_uuid_t *endpoint_id, TimestampTz now);

#endif

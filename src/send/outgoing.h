/*
 * outgoing.h
 *		A webhook that is about to be stored.
 */
#ifndef VECTOR_OUTGOING_H
#define VECTOR_OUTGOING_H

#include "utils/array.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

/* All checked already, with the functions of input.h. */
typedef struct Outgoing
{
	Datum event_type;
	Datum payload;
	NullableDatum tenant;
	NullableDatum idempotency_key;
	NullableDatum ordering_key;
	ArrayType *endpoint_ids; /* NULL: all of the tenant's */
	int64 delay_us;
	struct Accounts *accounts; /* that its filters are charged to; NULL: the transaction's */
	Jsonb *labels;			   /* from labels_clean(), or NULL */

	/* For a message that was made elsewhere.  Its id is of version 7, and sending it again does nothing. */
	const pg_uuid_t *id;
	const char *traceparent; /* unchecked, or NULL; without an id, vector.traceparent is used instead */
} Outgoing;

#endif

/*
 * send.h
 *		Storing a message and fanning it out to its endpoints.
 */
#ifndef VECTOR_SEND_H
#define VECTOR_SEND_H

#include "send/outgoing.h"

/* The arguments are vector_send's, in its order, up to its labels. */
extern Outgoing send_check_arguments(const NullableDatum args[7], Oid payload_type);

/* Returns the message's id, or that of the first with its idempotency key. */
extern pg_uuid_t send_message(const Outgoing *outgoing);

#endif

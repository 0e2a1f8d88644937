/*
 * fan_out.h
 *		Giving a stored message a delivery for each endpoint that wants it.
 */
#ifndef VECTOR_FAN_OUT_H
#define VECTOR_FAN_OUT_H

#include "send/outgoing.h"
#include "store/store.h"

extern void fan_out_message(Store *store, const Outgoing *outgoing, const pg_uuid_t *message_id);

#endif

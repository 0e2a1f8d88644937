/*
 * hand_out.h
 *		A delivery as a row of vector_poll.
 */
#ifndef VECTOR_HAND_OUT_H
#define VECTOR_HAND_OUT_H

#include "fmgr.h"

#include "store/store.h"

typedef struct Handout
{
	FunctionCallInfo fcinfo; /* whose result gets the row */
	const Row *delivery;
	const Row *endpoint;
	const Row *message;
	TimestampTz now;
	int64 bytes; /* grows by the size of the request */
} Handout;

/* Returns NULL, or else why no request can be built.  An error that is not the delivery's fault is raised. */
extern char *hand_out(Handout *handout);

#endif

/*
 * endpoint_limits.h
 *		The pauses and limits that users have set for an endpoint and its tenant.
 */
#ifndef VECTOR_ENDPOINT_LIMITS_H
#define VECTOR_ENDPOINT_LIMITS_H

#include "limits/hold.h"
#include "store/store.h"

/* All but those of the breaker. */
extern Limits endpoint_limits(Store *store, const Row *endpoint);

#endif

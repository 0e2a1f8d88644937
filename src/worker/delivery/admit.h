/*
 * admit.h
 *		Whether an endpoint, and its tenant, may have another request now.
 */
#ifndef VECTOR_ADMIT_H
#define VECTOR_ADMIT_H

#include "worker/delivery/attempt.h"

extern Limits admit_read_limits(Store *store, const Row *endpoint);

/* If either says no, the lane gets a turn when that may change.  The second, last of all checks, spends the turn. */
extern Admission admit_by_endpoint(Lane *lane, const Limits *limits, Instant now);
extern bool admit_by_tenant(Lane *lane, const Limits *limits);

/* Count a request that both have admitted. */
extern void admit_count(Attempt *attempt, const Limits *limits, Admission admitted, Instant now);

#endif

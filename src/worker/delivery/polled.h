/*
 * polled.h
 *		What the worker does for an endpoint that fetches.
 */
#ifndef VECTOR_POLLED_H
#define VECTOR_POLLED_H

#include "store/store.h"
#include "worker/delivery/lane.h"

/* Record the leases that have run out as failed attempts. */
extern void polled_expire_leases(Store *store, Lane *lane, TimestampTz time_of_day);

/* In place of taking its deliveries. */
extern void polled_visit(Store *store, Lane *lane, const Limits *limits, Instant now);

#endif

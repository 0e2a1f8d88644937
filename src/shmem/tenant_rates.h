/*
 * tenant_rates.h
 *		Tenants' rate limiters, which all workers share.
 */
#ifndef VECTOR_TENANT_RATES_H
#define VECTOR_TENANT_RATES_H

#include "base/clock.h"
#include "base/text.h"
#include "limits/rate.h"

extern void tenant_rates_shmem_init(void);

/* A hash that stands for the tenant's name in memory.  Never 0. */
extern uint64 tenant_key(Span tenant);

/* See rate_share_turn(). */
extern Instant tenant_rates_take_turn(uint64 tenant, double per_second, RateTicket *ticket);

/* See rate_share_saved_turn(). */
extern bool tenant_rates_take_saved_turn(uint64 tenant, double per_second);

extern void tenant_rates_forget(uint64 tenant);

#endif

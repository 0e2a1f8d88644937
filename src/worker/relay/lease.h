/*
 * lease.h
 *		Becoming the one server that an outbox serves.  vector_outbox.claim() has the rules.
 */
#ifndef VECTOR_LEASE_H
#define VECTOR_LEASE_H

#include "base/clock.h"
#include "worker/relay/link.h"

typedef enum LeaseVerdict
{
	LEASE_OURS,
	LEASE_ASKING,  /* whether its holder lives is not known yet */
	LEASE_STANDBY, /* its holder lives, and this server was promoted to follow it */
	LEASE_TAKEN	   /* its holder lives, so this server is a copy */
} LeaseVerdict;

/* All zero before the first question on a connection. */
typedef struct Claim
{
	bool has_asked;
	int64 first_answers;
	Instant asked_at;
} Claim;

/* Differs between any two running copies of this database, so it changes when the server is restarted. */
extern const char *lease_server(void);

extern void lease_request(Link *link, const Claim *claim);
extern LeaseVerdict lease_read(const Link *link, Claim *claim);

/* The address of the server that has it, after lease_read(). */
extern const char *lease_holder(const Link *link);

#endif

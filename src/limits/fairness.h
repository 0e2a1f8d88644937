/*
 * fairness.h
 *		Who may take one of a worker's request slots.
 */
#ifndef VECTOR_FAIRNESS_H
#define VECTOR_FAIRNESS_H

typedef struct Slots
{
	int capacity;
	int used;
} Slots;

/* What an endpoint's last request says of its next. */
typedef enum Reputation
{
	REPUTATION_NONE,
	REPUTATION_QUICK,
	REPUTATION_UNAVAILABLE
} Reputation;

/* Whether one more request may start, given how many the tenant or the endpoint has in flight. */
extern bool fairness_admits_tenant(const Slots *slots, int in_flight);
extern bool fairness_admits_endpoint(const Slots *slots, int in_flight, int tenant_in_flight, Reputation reputation);

/* How many requests one turn may start. */
extern int fairness_turn_size(const Slots *slots, int others_waiting);

extern Reputation fairness_reputation(bool unavailable, int64 duration_us);

#endif

/*
 * fairness.c
 *		Who may take one of a worker's request slots.
 *
 * Fixed shares would waste slots when few endpoints are busy, and still run
 * out when many hang.  So each limit is a multiple of the slots still free:
 * the more are taken, the fewer anyone may hold, and some always remain.
 */
#include "c.h"

#include "limits/fairness.h"

#define TENANT_MULTIPLE 15 /* a lone tenant reaches 15/16 of the slots */
#define ENDPOINT_MULTIPLE 4
#define FEW_REQUESTS 4
#define MAX_TURN 32
#define QUICK_US 1000000

bool
fairness_admits_tenant(const Slots *slots, int in_flight)
{
	return in_flight < TENANT_MULTIPLE * (slots->capacity - slots->used);
}

/*
 * A quarter of the slots is kept for the first request of endpoints that are
 * not known to be down, and another quarter for those that answer quickly.
 * Those may take a few of the first kind too, or another tenant's many
 * endpoints would leave them one request at a time.
 */
bool
fairness_admits_endpoint(const Slots *slots, int in_flight, int tenant_in_flight, Reputation reputation)
{
	int free_slots = slots->capacity - slots->used;
	int reserve = reputation == REPUTATION_QUICK ? (slots->capacity + 2) / 4 : slots->capacity / 2;

	if (in_flight == 0 && reputation != REPUTATION_UNAVAILABLE)
		return free_slots > 0;
	if (reputation == REPUTATION_QUICK && tenant_in_flight < FEW_REQUESTS && free_slots > 1 + slots->capacity / 32)
		return true;
	return in_flight < ENDPOINT_MULTIPLE * (free_slots - reserve);
}

/*
 * Long turns are cheaper, but must leave something for those in line.  Bursts
 * to one endpoint after another would also open new connections all the time.
 */
int
fairness_turn_size(const Slots *slots, int others_waiting)
{
	int share = (slots->capacity - slots->used) / (2 * others_waiting + 1);

	return Max(1, Min(share, MAX_TURN));
}

Reputation
fairness_reputation(bool unavailable, int64 duration_us)
{
	if (unavailable)
		return REPUTATION_UNAVAILABLE;
	return duration_us < QUICK_US ? REPUTATION_QUICK : REPUTATION_NONE;
}

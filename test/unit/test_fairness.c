/* However many endpoints hang, slots remain for one that does not. */
#include "c.h"

#include "check.h"
#include "limits/fairness.h"

#define ENDPOINT_CAP 32

/* Endpoints that never answer take all they can, in turn or one after the other. */
static Slots
hang(int capacity, int endpoints, bool one_tenant, int per_turn, Reputation reputation)
{
	Slots slots = {capacity, 0};
	int in_flight[4096] = {0};

	for (int turn = 0; turn < endpoints * ENDPOINT_CAP; turn++)
	{
		int *own = &in_flight[turn / per_turn % endpoints];
		int tenants = one_tenant ? slots.used : *own;

		if (*own < ENDPOINT_CAP && fairness_admits_tenant(&slots, tenants) &&
			fairness_admits_endpoint(&slots, *own, tenants, reputation))
		{
			(*own)++;
			slots.used++;
		}
	}
	return slots;
}

static bool
admits_newcomer(Slots slots, int tenant_in_flight)
{
	return fairness_admits_tenant(&slots, tenant_in_flight) &&
		   fairness_admits_endpoint(&slots, 0, tenant_in_flight, REPUTATION_NONE);
}

int
main(void)
{
	for (int per_turn = 1; per_turn <= ENDPOINT_CAP; per_turn *= ENDPOINT_CAP)
	{
		Slots hundred = hang(1024, 100, true, per_turn, REPUTATION_NONE);

		CHECK(admits_newcomer(hundred, 0));
		CHECK(admits_newcomer(hang(1024, 100, false, per_turn, REPUTATION_NONE), 0));
		CHECK(admits_newcomer(hang(1024, 4096, true, per_turn, REPUTATION_NONE), 0));
		CHECK(admits_newcomer(hang(1024, 4096, false, per_turn, REPUTATION_UNAVAILABLE), 0));

		/* Also for an endpoint of the same tenant. */
		CHECK(admits_newcomer(hundred, hundred.used));
		CHECK(fairness_admits_endpoint(&hundred, ENDPOINT_CAP - 1, hundred.used, REPUTATION_QUICK));

		/* And when they all answered quickly until a moment ago. */
		hundred = hang(1024, 100, true, per_turn, REPUTATION_QUICK);
		CHECK(admits_newcomer(hundred, hundred.used));
		CHECK(admits_newcomer(hang(1024, 100, false, per_turn, REPUTATION_QUICK), 0));
	}

	/* Beside a tenant that holds all it may, a quick endpoint is not left with one request at a time. */
	CHECK(fairness_admits_endpoint(&(Slots){1024, 963}, 3, 3, REPUTATION_QUICK));
	CHECK(!fairness_admits_endpoint(&(Slots){1024, 964}, 4, 4, REPUTATION_QUICK));
	CHECK(!fairness_admits_endpoint(&(Slots){1024, 961}, 1, 1, REPUTATION_NONE));

	/* And slots are not wasted. */
	CHECK(hang(1024, 1, true, 1, REPUTATION_NONE).used == ENDPOINT_CAP);
	CHECK(hang(1024, 1000, true, 1, REPUTATION_QUICK).used == 960);
	CHECK(hang(1, 1, true, 1, REPUTATION_UNAVAILABLE).used == 1);
	CHECK(hang(2, 1, true, 1, REPUTATION_QUICK).used == 1);
	CHECK(fairness_turn_size(&(Slots){1024, 0}, 0) == 32 && fairness_turn_size(&(Slots){1024, 0}, 999) == 1);
	return 0;
}

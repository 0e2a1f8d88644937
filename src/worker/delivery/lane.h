/*
 * lane.h
 *		What a delivery worker remembers of each endpoint that has work, and whose turn it is.
 */
#ifndef VECTOR_LANE_H
#define VECTOR_LANE_H

#include "lib/ilist.h"
#include "lib/pairingheap.h"
#include "storage/itemptr.h"

#include "base/clock.h"
#include "base/text.h"
#include "limits/fairness.h"
#include "shmem/tracker.h"

/* The lane's row in vector_internal.outages, and what follows from it.  See outage.c. */
typedef struct Outage
{
	bool loaded;
	bool may_disable; /* a user's endpoint, not an origin or a notifier's */
	bool unsaved;
	bool written; /* by the open transaction */
	int generation;
	int failure_streak;
	TimestampTz unavailable_since; /* 0: it is not */
	TimestampTz failing_since;	   /* 0: its last attempt succeeded */
	TimestampTz asked_at;		   /* the endpoint's */
	TimestampTz expired_at;		   /* 0: it is not giving up on what waits */
	char *disable_reason;		   /* decided, but not written yet */
	char *last_error;
} Outage;

typedef struct Lane
{
	pg_uuid_t id; /* the endpoint's */

	/*
	 * Rows due before this have been dealt with.  Starting here skips the dead
	 * rows that vacuum has yet to remove.  Commits and sweeps move it back.
	 */
	TimestampTz cursor;

	TimestampTz shift_from; /* where timeshift_mend() goes on, or infinity */
	uint64 recorded_in;		/* the number of the batch that last had a success */
	uint64 visited_in;		/* the number of the round */
	int in_flight;
	int unrecorded;	   /* attempts in flight, or finished but not written */
	bool probing;	   /* the breaker's probe is in flight */
	bool held;		   /* it has no timer, but must keep its cursor */
	bool purging;	   /* the cursor is that of a purge */
	bool read_notes;   /* vector_internal.ordering_notes may have rows for it */
	bool alerted;	   /* one of its results may have raised an event since its last success */
	RateTicket ticket; /* for its tenant's rate limit */
	Reputation reputation;
	Throttle throttle; /* stands in while shared memory is full */
	Outage outage;

	/* See polled.c. */
	Instant leases_not_before;
	Instant watched_since;

	/* Its secrets could not be opened, with the endpoint's row at this place and after so many reloads. */
	bool sealed;
	ItemPointerData sealed_place;
	int sealed_reloads;

	/* Private. */
	bool queued;
	bool wants_slot;
	struct Tenant *tenant;
	dlist_node turn;
	Instant timer_at;
	pairingheap_node timer;
} Lane;

extern void lanes_init(void);
extern void lanes_set_capacity(int capacity);
extern const Slots *lanes_slots(void);

/* Give turns to the lanes whose time has come. */
extern void lanes_run_timers(Instant now);
extern Instant lanes_next_timer(void);

extern bool lanes_are_waiting(void);

/* The next lane in turn, or NULL.  Pass it to lane_release() after its visit. */
extern Lane *lanes_next(Instant now);

/* How many requests the lane that lanes_next() returned may start before it is another's turn. */
extern int lanes_turn_size(void);

/* Give an endpoint a turn, to read its queue from due_at on. */
extern Lane *lane_wake(const pg_uuid_t *endpoint_id, TimestampTz due_at, bool read_notes);

/* Forget the lane, unless it has something to wait for. */
extern void lane_release(Lane *lane);

extern void lane_set_tenant(Lane *lane, Span tenant);
extern uint64 lane_tenant_key(const Lane *lane);

/* The count of the time that building its tenant's requests has taken in a round. */
extern int64 *lane_tenant_building_us(Lane *lane, uint64 round);

extern void lane_rewind(Lane *lane, TimestampTz due_at);
extern void lane_queue(Lane *lane);
extern void lane_queue_at(Lane *lane, Instant time);

/* If it may not start a request now, the lane gets another turn when it might. */
extern bool lane_has_slot(Lane *lane, int concurrency, Instant now);
extern void lane_take_slot(Lane *lane);
extern void lane_return_slot(Lane *lane);

#endif

/*
 * attempt.h
 *		A request, from being picked until its result is written.
 */
#ifndef VECTOR_ATTEMPT_H
#define VECTOR_ATTEMPT_H

#include "store/store.h"
#include "worker/http/http.h"
#include "worker/delivery/credentials.h"
#include "worker/delivery/lane.h"

typedef struct Attempt
{
	pg_uuid_t delivery_id;
	pg_uuid_t message_id;
	ItemPointerData place; /* of the delivery, when it was picked */
	Lane *lane;
	dlist_node node; /* in the list of those picked, then of those to start, then of those to record */
	char kind;
	bool ordered;
	bool probe;
	bool path_is_secret;
	int number;
	int retries_used;
	int generation;
	TimestampTz due_at;
	TimestampTz delayed_until; /* the message's */
	XLogRecPtr needed_lsn;	   /* that a synchronous standby must have first */
	Instant waiting_since;	   /* for the standby, and then for the answer */
	int64 planned_wait;		   /* if it fails, or NO_RETRY */
	TimestampTz started_at;
	TimestampTz finished_at;
	int64 duration;			   /* in microseconds, whatever the clock did in between */
	bool unbuilt;			   /* there was no request, and exchange.error says why */
	bool circuit_is_closed;	   /* after its result */
	bool asked_for;			   /* a failure uses no retry */
	bool early;				   /* and it was ahead of the delivery's schedule */
	bool counted;			   /* in the lane's outage */
	bool written;			   /* by the open transaction */
	const char *circuit_event; /* that its result caused, until that is raised */
	void *request_memory;	   /* with credentials, all that exchange.request points to */
	Credentials *credentials;
	char *span; /* its beginning, if the attempt is traced */
	HttpExchange exchange;
} Attempt;

extern void attempts_init(void);
extern bool attempts_exist(void);
extern BreakerLimits attempts_breaker_limits(void);

/* These stand in for a lease: a delivery with an attempt is not picked again. */
extern bool attempt_exists(const pg_uuid_t *delivery_id);
extern Attempt *attempt_create(Lane *lane, const Row *delivery);
extern void attempt_destroy(Attempt *attempt);

extern void attempt_start(Attempt *attempt, TimestampTz time_of_day);

/*
 * For an attempt that will not start.  Each takes it off its list and frees its
 * slot.  The last two also destroy it, leaving the delivery to a later sweep or
 * to the lane's next turn.
 */
extern void attempt_abandon(Attempt *attempt);
extern void attempt_drop(Attempt *attempt);
extern void attempt_put_back(Attempt *attempt);
extern void attempts_put_back(dlist_head *list);

/* The next attempt whose request has ended, with its slot returned and the breaker told.  Or NULL. */
extern Attempt *attempt_next_finished(void);

#endif

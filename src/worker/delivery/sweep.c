/*
 * sweep.c
 *		Finding the work that no commit announced.
 *
 * That is the backlog at start, two-phase commits, transactions with very many
 * endpoints, and rows that were passed over while a user had them locked.  A
 * sweep reads the first row of each endpoint, among the notes of ordering.c and
 * then in the queue, and skips the rest.  It runs in slices, and the longer it
 * takes the less often.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "shmem/registry.h"
#include "store/store.h"
#include "worker/delivery/lane.h"
#include "worker/delivery/sweep.h"
#include "worker/delivery/transaction.h"

#define SLICE_ENDPOINTS 256

/* Reading a few rows of a short queue is cheaper than descending the index again. */
#define ROWS_BEFORE_SKIPPING 3

/* The pause after a sweep, as a multiple of the time it took. */
#define REQUESTED_PAUSE 4
#define ROUTINE_PAUSE 100
#define MAX_PAUSE_US (60 * USECS_PER_SEC)

static void sweep_some(void);

static Transaction sweeping = {"sweeping the queue", sweep_some};
static bool requested;
static bool timeshift_requested;
static bool for_timeshift; /* the sweep that is running */
static bool suggested;
static bool running;
static bool in_notes;
static pg_uuid_t last_endpoint;
static int64 spent_us;
static Instant finished_at;

void
sweep_request(void)
{
	requested = true;
}

void
sweep_request_for_timeshift(void)
{
	requested = timeshift_requested = true;
}

void
sweep_suggest(void)
{
	suggested = true;
}

Instant
sweep_due_at(void)
{
	if (running)
		return sweeping.not_before;
	if (!requested && !suggested)
		return NEVER;
	return Max(sweeping.not_before,
			   finished_at + Min(spent_us * (requested ? REQUESTED_PAUSE : ROUTINE_PAUSE), MAX_PAUSE_US));
}

/* The first row of the endpoint after last_endpoint, or NULL.  *from holds the scan's bound. */
static Row *
next_endpoint(Store *store, IndexId index, pg_uuid_t *from)
{
	Row *row;

	for (int passed = 1; (row = store_next(store, index)) != NULL; passed++)
	{
		const pg_uuid_t *endpoint_id = row_uuid(row, in_notes ? NOTE_ENDPOINT_ID : QUEUE_ENDPOINT_ID);

		if (memcmp(endpoint_id, &last_endpoint, UUID_LEN) != 0)
		{
			last_endpoint = *endpoint_id;
			break;
		}
		if (passed == ROWS_BEFORE_SKIPPING)
		{
			*from = last_endpoint;
			STORE_SCAN(store, index, ABOVE(UUIDPGetDatum(from)));
		}
	}
	return row;
}

static void
wake_lane(const Row *first)
{
	Lane *lane = lane_wake(&last_endpoint, in_notes ? DT_NOEND : row_time(first, QUEUE_DUE_AT), in_notes);

	if (for_timeshift)
		lane->shift_from = DT_NOBEGIN;
}

/* Returns false at the end of the index. */
static bool
wake_next_lanes(Store *store)
{
	IndexId index = in_notes ? NOTES_BY_ENDPOINT : QUEUE_BY_DUE;
	pg_uuid_t from = last_endpoint;

	STORE_SCAN(store, index, ABOVE(UUIDPGetDatum(&from)));
	for (int i = 0; i < SLICE_ENDPOINTS; i++)
	{
		Row *first = next_endpoint(store, index, &from);

		if (first == NULL)
		{
			last_endpoint = (pg_uuid_t){0};
			return false;
		}
		if (registry_owns(&last_endpoint))
			wake_lane(first);
	}
	return true;
}

static void
sweep_some(void)
{
	Instant started_at = clock_now();
	Store *store = store_open(GetActiveSnapshot());

	if (!running)
	{
		for_timeshift = timeshift_requested;
		requested = timeshift_requested = suggested = false;
		running = in_notes = true;
		spent_us = 0;
	}

	if (in_notes)
		in_notes = wake_next_lanes(store);
	if (!in_notes)
		running = wake_next_lanes(store);
	store_close(store);

	finished_at = clock_now();
	spent_us += finished_at - started_at;
}

void
sweep_step(void)
{
	transaction_run(&sweeping);
}

/*
 * wakeup.c
 *		Telling the workers what a transaction did, once it has committed.
 *
 * The commit callback runs after the changes became visible, so a woken worker
 * finds them.  COMMIT PREPARED runs no callback; the workers' sweep covers it.
 *
 * The notes are this process's own, and need no lock.  At commit they go to the
 * tracker and the registry, under LOCK_TRACKER and LOCK_REGISTRY, one at a time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "shmem/shmem.h"
#include "shmem/wakeup.h"

/* A transaction that touches more endpoints than this asks for a sweep instead. */
#define MAX_WAKES 256

typedef struct PendingCount
{
	pg_uuid_t endpoint_id;
	Counter counter;
	int64 amount; /* what comes before it is the key */
} PendingCount;

/* The counts of one open subtransaction, and of those that committed within it. */
typedef struct Tally
{
	SubTransactionId subtransaction;
	HTAB *counts;
	struct Tally *outer;
} Tally;

static struct
{
	bool launcher;
	bool sweep;
	bool side_workers[NUM_WORKER_KINDS];
	int wake_count;
	Tally *tally; /* the innermost */
} pending;

static Wake wakes[MAX_WAKES];

static void
for_each_count(const Tally *tally, void (*action)(const pg_uuid_t *, Counter, int64))
{
	HASH_SEQ_STATUS scan;
	PendingCount *count;

	hash_seq_init(&scan, tally->counts);
	while ((count = hash_seq_search(&scan)) != NULL)
		action(&count->endpoint_id, count->counter, count->amount);
}

static void
add_to_tally(const pg_uuid_t *endpoint_id, Counter counter, int64 amount)
{
	bool found;
	PendingCount *count =
		hash_search(pending.tally->counts, &(PendingCount){*endpoint_id, counter}, HASH_ENTER, &found);

	count->amount = (found ? count->amount : 0) + amount;
}

/* Hand the committed transaction's counts and wakes to shared memory. */
static void
deliver(void)
{
	if (pending.tally != NULL)
		for_each_count(pending.tally, tracker_count);
	if (pending.launcher)
		registry_announce();
	if (pending.wake_count > 0 || pending.sweep)
		registry_wake_delivery(wakes, pending.wake_count, pending.sweep);
	for (WorkerKind kind = 0; kind < NUM_WORKER_KINDS; kind++)
	{
		if (pending.side_workers[kind])
			registry_wake_side_worker(kind);
	}
}

static void
at_transaction_end(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_COMMIT)
		deliver();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		memset(&pending, 0, sizeof(pending));
}

/* A wake too many does no harm, but a count would be wrong. */
static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *unused)
{
	Tally *ended = pending.tally;
	bool committed = event == SUBXACT_EVENT_COMMIT_SUB;

	if (ended == NULL || ended->subtransaction != subtransaction || (!committed && event != SUBXACT_EVENT_ABORT_SUB))
		return;
	if (committed && (ended->outer == NULL || ended->outer->subtransaction != parent))
	{
		ended->subtransaction = parent;
		return;
	}
	pending.tally = ended->outer;
	if (committed)
		for_each_count(ended, add_to_tally);
	hash_destroy(ended->counts);
	pfree(ended);
}

/* Register the transaction callbacks, the first time that this process needs them. */
static void
expect_commit(void)
{
	static bool registered = false;

	if (registered)
		return;
	shmem_require();
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	registered = true;
}

void
wakeup_endpoint(const pg_uuid_t *endpoint_id, TimestampTz due_at)
{
	expect_commit();
	for (int i = 0; i < pending.wake_count && !pending.sweep; i++)
	{
		if (memcmp(&wakes[i].endpoint_id, endpoint_id, UUID_LEN) == 0)
		{
			wakes[i].due_at = Min(wakes[i].due_at, due_at);
			return;
		}
	}
	if (pending.wake_count < MAX_WAKES)
		wakes[pending.wake_count++] = (Wake){*endpoint_id, due_at};
	else
		pending.sweep = true;
}

void
wakeup_all_endpoints(void)
{
	expect_commit();
	pending.sweep = true;
}

void
wakeup_side_worker(WorkerKind kind)
{
	expect_commit();
	pending.side_workers[kind] = true;
}

void
wakeup_launcher(void)
{
	expect_commit();
	pending.launcher = true;
}

void
wakeup_count(const pg_uuid_t *endpoint_id, Counter counter, int64 amount)
{
	expect_commit();
	if (pending.tally == NULL || pending.tally->subtransaction != GetCurrentSubTransactionId())
	{
		HASHCTL shape = {
			.keysize = UUID_LEN + sizeof(Counter), .entrysize = sizeof(PendingCount), .hcxt = TopTransactionContext};
		Tally *tally = MemoryContextAlloc(TopTransactionContext, sizeof(Tally));

		*tally = (Tally){GetCurrentSubTransactionId(),
						 hash_create("vector pending counts", 8, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
						 pending.tally};
		pending.tally = tally;
	}
	add_to_tally(endpoint_id, counter, amount);
}

void
wakeup_count_delay(const pg_uuid_t *endpoint_id, int64 delay_us)
{
	int bucket = 0;

	while (bucket < NUM_DELAY_BOUNDS && (double) delay_us > tracker_delay_bounds[bucket] * USECS_PER_SEC)
		bucket++;
	wakeup_count(endpoint_id, COUNT_DELAYS + bucket, 1);
	wakeup_count(endpoint_id, COUNT_DELAY_MS, (delay_us + 500) / 1000);
}

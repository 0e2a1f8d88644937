/*
 * relay.c
 *		The relay worker, which moves messages from applications' outboxes into this database.
 *
 * For each relay it claims the outbox's lease.  Then it fetches a batch, stores
 * it, waits until that is durable, and has the outbox delete the batch with the
 * next fetch.  Whatever breaks in between, the batch is still in the outbox, and
 * storing it again does nothing.
 * Relays take turns, and none waits for another's server.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/pg_list.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/clock.h"
#include "settings.h"
#include "store/calls.h"
#include "store/ids.h"
#include "store/subtransaction.h"
#include "worker/relay/batch.h"
#include "worker/relay/lease.h"
#include "worker/session.h"

/* LISTEN would not work through a pooler, and NOTIFY would make the application's commits take turns. */
#define POLL_MS 40
#define CLAIM_POLL_MS 200
#define MIN_RETRY_MS 100
#define MAX_RETRY_MS 2000

/* A server that sends nothing for this long has gone without a word. */
#define SILENCE_MS 30000

#define REFRESH_MS 500
#define UNCHANGED_STATUS_MS 5000

/* Counting reads the whole outbox, so it is followed by a pause of this many times its length. */
#define COUNT_PAUSE 20

/*
 * Now and then the outbox is read from its start, for rows that no sender wrote, as by a restore, and in case a
 * pooler hid a failover.  That reads all dead rows, so the pause grows with its length.
 */
#define REREAD_MS 10000
#define REREAD_PAUSE 1000

PGDLLEXPORT void vector_webhooks_relay_main(Datum unused);

typedef enum Phase
{
	PHASE_CLOSED,
	PHASE_CONNECTING,
	PHASE_IDLE,
	PHASE_CLAIMING,
	PHASE_COUNTING,
	PHASE_PULLING
} Phase;

typedef struct Relay
{
	pg_uuid_t id;
	Link link;
	Phase phase;
	Instant phase_began_at;
	Instant next_at; /* when to leave a closed or idle phase, or to give up on a query */
	Instant count_at;
	int retry_ms;
	Instant reread_at;
	Claim claim;
	bool may_pull; /* on this connection */
	Progress progress;
	Accounts accounts; /* to filters, all that comes until the outbox is empty is one transaction */

	/* For vector_relays. */
	TimestampTz pulled_at; /* 0: not yet */
	int64 waiting;		   /* -1: not known */
	TimestampTz oldest_at;
	char error[1024];
	Instant save_at;
} Relay;

static List *relays;

/* In a transaction of its own.  Returns false, with the relay's error set, if it fails. */
static bool
try_in_transaction(Relay *relay, const char *activity, void (*action)(void *))
{
	ErrorData *error;

	if (!session_begin(activity))
	{
		strlcpy(relay->error, "the extension is locked", sizeof(relay->error));
		return false;
	}
	if ((error = subtransaction_try(action, relay)) != NULL)
		strlcpy(relay->error, error->message, sizeof(relay->error));
	session_commit();
	return error == NULL;
}

static void
begin_phase(Relay *relay, Phase phase, Instant next_at)
{
	relay->phase = phase;
	relay->phase_began_at = clock_now();
	relay->next_at = next_at;
}

/* error is NULL if the relay has it already. */
static void
fail(Relay *relay, const char *error)
{
	if (error != NULL)
		strlcpy(relay->error, error, sizeof(relay->error));
	link_close(&relay->link);
	relay->claim = (Claim){0};
	relay->may_pull = relay->progress.goes_on = relay->progress.is_old = false;
	relay->count_at = relay->save_at = AT_ONCE;
	relay->retry_ms = Min(Max(2 * relay->retry_ms, MIN_RETRY_MS), MAX_RETRY_MS);
	begin_phase(relay, PHASE_CLOSED, clock_after_ms(clock_now(), relay->retry_ms));
}

static void
connect_link(void *argument)
{
	Relay *relay = argument;
	NullableDatum connection = CALL_SQL(relay_connection, ARG_UUID(&relay->id));

	if (connection.isnull)
		elog(ERROR, "the relay was deleted");
	link_connect(&relay->link, TextDatumGetCString(connection.value));
}

static void
store_batch(void *argument)
{
	Relay *relay = argument;

	relay->progress.num_stored = batch_store(&relay->id, relay->link.result, &relay->accounts);
}

static void
set_waiting(Relay *relay, int64 waiting, int64 oldest_age_us)
{
	if (waiting != relay->waiting)
		relay->save_at = AT_ONCE;
	relay->waiting = waiting;
	relay->oldest_at = GetCurrentTimestamp() - oldest_age_us;
}

static void
save_status(Relay *relay)
{
	CALL_SQL(save_relay_status, ARG_UUID(&relay->id),
			 relay->pulled_at != 0 ? ARG(TimestampTzGetDatum(relay->pulled_at)) : ARG_NULL,
			 relay->waiting >= 0 ? ARG(Int64GetDatum(relay->waiting)) : ARG_NULL,
			 relay->waiting > 0 ? ARG(TimestampTzGetDatum(relay->oldest_at)) : ARG_NULL,
			 ARG_TEXT(relay->error[0] != '\0' ? relay->error : NULL));
	relay->save_at = clock_after_ms(clock_now(), UNCHANGED_STATUS_MS);
}

/* Until vector_resume(), or else the copy would take the outbox whenever the original is restarted. */
static void
hold_relay(void *argument)
{
	Relay *relay = argument;

	CALL_SQL(hold_relay, ARG_UUID(&relay->id));
	save_status(relay);
}

static void
end_claim(Relay *relay)
{
	LeaseVerdict verdict = lease_read(&relay->link, &relay->claim);

	if (verdict == LEASE_STANDBY || verdict == LEASE_TAKEN)
	{
		snprintf(relay->error, sizeof(relay->error), "the outbox serves another Vector server, at %s%s",
				 lease_holder(&relay->link), verdict == LEASE_STANDBY ? "; this one takes over when that stops" : "");
		relay->retry_ms = MAX_RETRY_MS;
		if (verdict == LEASE_TAKEN)
			try_in_transaction(relay, "holding a relay", hold_relay);
		fail(relay, NULL);
		return;
	}
	relay->may_pull = verdict == LEASE_OURS;
	begin_phase(relay, PHASE_IDLE, relay->may_pull ? AT_ONCE : clock_after_ms(clock_now(), CLAIM_POLL_MS));
}

static void
end_count(Relay *relay)
{
	const PGresult *result = relay->link.result;
	Instant now = clock_now();

	if (PQntuples(result) == 1)
		set_waiting(relay, strtoll(PQgetvalue(result, 0, 0), NULL, 10), strtoll(PQgetvalue(result, 0, 1), NULL, 10));
	relay->count_at = clock_after_ms(now, REFRESH_MS) + COUNT_PAUSE * (now - relay->phase_began_at);
}

/* Store the fetched batch, and keep it so that the next pull has the outbox delete it. */
static void
end_pull(Relay *relay)
{
	Progress *progress = &relay->progress;
	bool is_empty = batch_size(relay->link.result) == 0;

	if (!progress->goes_on)
		relay->reread_at =
			clock_after_ms(clock_now(), REREAD_MS) + REREAD_PAUSE * (clock_now() - relay->phase_began_at);
	progress->num_stored = 0;
	if (!is_empty && !(try_in_transaction(relay, "storing relayed messages", store_batch) && session_await_durable()))
	{
		progress->num_stored = 0;
		fail(relay, NULL);
		return;
	}

	PQclear(progress->batch);
	progress->batch = relay->link.result;
	progress->goes_on = clock_now() < relay->reread_at;
	relay->link.result = NULL;

	if (relay->error[0] != '\0' || relay->pulled_at == 0)
		relay->save_at = AT_ONCE;
	relay->error[0] = '\0';
	relay->retry_ms = 0;
	relay->pulled_at = GetCurrentTimestamp();
	if (is_empty)
	{
		MemoryContextReset(relay->accounts.context);
		set_waiting(relay, 0, 0);
		relay->count_at = clock_after_ms(clock_now(), REFRESH_MS);
	}
	begin_phase(relay, PHASE_IDLE, is_empty ? clock_after_ms(clock_now(), POLL_MS) : AT_ONCE);
}

static void
begin_query(Relay *relay)
{
	Phase phase = clock_now() >= relay->count_at ? PHASE_COUNTING : PHASE_PULLING;

	if (!relay->may_pull)
		lease_request(&relay->link, &relay->claim);
	else if (phase == PHASE_COUNTING)
		batch_request_count(&relay->link, &relay->progress);
	else
		batch_request(&relay->link, &relay->progress);
	begin_phase(relay, relay->may_pull ? phase : PHASE_CLAIMING, clock_after_ms(clock_now(), SILENCE_MS));
}

static void
end_phase(Relay *relay)
{
	if (relay->phase == PHASE_PULLING)
		end_pull(relay);
	else if (relay->phase == PHASE_CLAIMING)
		end_claim(relay);
	else
	{
		if (relay->phase == PHASE_COUNTING)
			end_count(relay);
		begin_phase(relay, PHASE_IDLE, AT_ONCE);
	}
}

static void
end_failed_phase(Relay *relay)
{
	if (relay->phase == PHASE_CLAIMING && link_lacks_function(&relay->link))
	{
		relay->may_pull = relay->progress.is_old = true;
		begin_phase(relay, PHASE_IDLE, AT_ONCE);
	}
	else
		fail(relay, link_error(&relay->link));
}

static void
begin_next_phase(Relay *relay)
{
	if (relay->phase == PHASE_IDLE)
		begin_query(relay);
	else if (try_in_transaction(relay, "connecting to an outbox", connect_link))
		begin_phase(relay, PHASE_CONNECTING, NEVER);
	else
		fail(relay, NULL);
}

/* Returns when the relay next has something to do, unless its link has news before. */
static Instant
advance(Relay *relay)
{
	if ((relay->phase == PHASE_CLOSED || relay->phase == PHASE_IDLE) && clock_now() >= relay->next_at)
		begin_next_phase(relay);
	if (relay->phase == PHASE_CLOSED || relay->phase == PHASE_IDLE)
		return relay->next_at;

	switch (link_advance(&relay->link))
	{
		case LINK_MOVING:
			relay->next_at = clock_after_ms(clock_now(), SILENCE_MS);
			return AT_ONCE;
		case LINK_WAITING:
			if (clock_now() >= relay->next_at)
				fail(relay, "the server of the outbox has stopped answering");
			break;
		case LINK_FAILED:
			end_failed_phase(relay);
			break;
		case LINK_DONE:
			end_phase(relay);
			break;
	}
	return relay->next_at;
}

static void
add_relay(const pg_uuid_t *id)
{
	MemoryContext caller_context = MemoryContextSwitchTo(TopMemoryContext);
	Relay *relay = palloc(sizeof(Relay));

	*relay = (Relay){.id = *id, .waiting = -1, .save_at = NEVER};
	relay->accounts.context = AllocSetContextCreate(TopMemoryContext, "vector relay", ALLOCSET_SMALL_SIZES);
	relays = lappend(relays, relay);
	MemoryContextSwitchTo(caller_context);
}

/* Follow the table of relays, and write what is to be shown of each. */
static void
refresh(void *unused)
{
	NullableDatum listed = CALL_SQL0(relays_to_pull);
	ArrayType *array = listed.isnull ? construct_empty_array(UUIDOID) : DatumGetArrayTypeP(listed.value);
	const pg_uuid_t *ids = (const pg_uuid_t *) ARR_DATA_PTR(array);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	bool *known = palloc0(count);
	ListCell *cell;

	foreach(cell, relays)
	{
		Relay *relay = lfirst(cell);
		const pg_uuid_t *found = bsearch(&relay->id, ids, count, UUID_LEN, id_compare);

		if (found == NULL)
		{
			link_close(&relay->link);
			PQclear(relay->progress.batch);
			MemoryContextDelete(relay->accounts.context);
			pfree(relay);
			relays = foreach_delete_current(relays, cell);
			continue;
		}
		known[found - ids] = true;
		if (clock_now() >= relay->save_at)
			save_status(relay);
	}
	for (int i = 0; i < count; i++)
	{
		if (!known[i])
			add_relay(&ids[i]);
	}
}

static void
try_refresh(void)
{
	ErrorData *error;

	if (!session_begin("looking at the relays"))
		return;
	if ((error = subtransaction_try(refresh, NULL)) != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	session_commit();
}

static void
run_relays(void)
{
	MemoryContext round_context = AllocSetContextCreate(TopMemoryContext, "vector relay", ALLOCSET_DEFAULT_SIZES);
	Instant refresh_at = AT_ONCE;

	/* A sender here may hold the same idempotency key, and DDL a table.  The batch is then fetched again. */
	SetConfigOption("lock_timeout", "500ms", PGC_SUSET, PGC_S_SESSION);
	links_init();
	MemoryContextSwitchTo(round_context);

	while (!session_should_stop() && settings.enabled)
	{
		Instant until;
		ListCell *cell;

		MemoryContextReset(round_context);
		if (clock_now() >= refresh_at)
		{
			/* Before looking, so that a request made afterwards stays for our successor. */
			registry_take_wanted();
			try_refresh();
			if (relays == NIL)
				break;
			refresh_at = clock_after_ms(clock_now(), REFRESH_MS);
			registry_heartbeat(0, 0, false);
		}

		links_take_events();
		until = refresh_at;
		foreach(cell, relays)
		{
			Instant next_at = advance(lfirst(cell));

			until = Min(until, next_at);
		}
		if (until > clock_now())
			session_wait(links_descriptor(), clock_ms_until(clock_now(), until, REFRESH_MS));
	}
}

void
vector_webhooks_relay_main(Datum unused)
{
	session_run(run_relays);
}

/*
 * build.c
 *		Making the requests of the attempts that were picked.
 *
 * request_build() has three outcomes:
 *
 * - It returns, and the request is ready.
 * - It raises ERRCODE_CONFIG_FILE_ERROR: a sealed value cannot be opened.  The
 *   delivery is held, and uses no attempt.
 * - It raises any other error.  The delivery fails, with that as the reason.
 *
 * Building writes nothing, so one subtransaction serves for all requests up to
 * the first error, and undoing it takes nothing from those that are ready.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "queue/compose.h"
#include "store/subtransaction.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/build.h"
#include "worker/delivery/record.h"
#include "worker/delivery/request.h"
#include "worker/session.h"

/* A template can make a request a thousand times as costly.  After this, a tenant's others wait for the next round. */
#define TENANT_SLICE_US 10000

typedef struct Builder
{
	uint64 round;
	dlist_head *picked;
	dlist_node *next; /* the head of the list, at the end */
	MemoryContext scratch;
	Attempt *building; /* while in request_build() */
	Instant began_at;
	bool one_off; /* its message has the URL and the secrets, not its endpoint */
	ItemPointerData endpoint_place;
} Builder;

/* Logical replication can bring a delivery before its message, and a test from the original stays unsent. */
static bool
may_go(const Attempt *attempt, const Row *message)
{
	return message != NULL && (attempt->kind != KIND_TEST || !row_is_foreign(message, MESSAGE_MADE_IN));
}

static Attempt *
end_building(Builder *builder)
{
	Attempt *attempt = builder->building;

	*lane_tenant_building_us(attempt->lane, builder->round) += clock_now() - builder->began_at;
	builder->building = NULL;
	MemoryContextReset(builder->scratch);
	return attempt;
}

static void
build_one(Builder *builder, Attempt *attempt, const Row *endpoint, const Row *message)
{
	MemoryContext caller_context = MemoryContextSwitchTo(builder->scratch);

	builder->began_at = clock_now();
	builder->building = attempt;
	builder->one_off = !row_is_null(message, MESSAGE_URL);
	builder->endpoint_place = endpoint->tts_tid;
	request_build(attempt, endpoint, message, attempt->retries_used, GetCurrentTimestamp());
	MemoryContextSwitchTo(caller_context);
	end_building(builder);
}

static void
build_rest(void *argument)
{
	Builder *builder = argument;
	Store *store = store_open(GetActiveSnapshot());
	const Row *endpoint = NULL;
	const Lane *lane = NULL;

	while (builder->next != &builder->picked->head)
	{
		Attempt *attempt = dlist_container(Attempt, node, builder->next);
		const Row *message;

		builder->next = attempt->node.next;
		aside_suspect(&attempt->delivery_id);
		if (lane == NULL || attempt->lane != lane)
			endpoint = store_find(store, ENDPOINTS_BY_ID, &attempt->lane->id);
		lane = attempt->lane;
		message = store_find_in_turn(store, MESSAGES_BY_ID, &attempt->message_id);

		if (lane->sealed || *lane_tenant_building_us(attempt->lane, builder->round) > TENANT_SLICE_US)
			attempt_put_back(attempt);
		else if (may_go(attempt, message))
			build_one(builder, attempt, endpoint, message);
		else
			attempt_drop(attempt);
	}
	store_close(store);
}

/* An endpoint's secrets are the same for all of its backlog, which so need not be read. */
static void
hold(const Builder *builder, Attempt *attempt)
{
	Lane *lane = attempt->lane;

	if (builder->one_off)
	{
		aside_until_reload(&attempt->delivery_id);
		attempt_drop(attempt);
		return;
	}
	lane->sealed = true;
	lane->sealed_place = builder->endpoint_place;
	lane->sealed_reloads = session_reloads();
	attempt_put_back(attempt);
}

static void
fail(Attempt *attempt, const char *message)
{
	char *reason = attempt->exchange.error;

	snprintf(reason, sizeof(attempt->exchange.error), REASON_UNBUILT "%s", message);
	reason[pg_encoding_verifymbstr(GetDatabaseEncoding(), reason, (int) strlen(reason))] = '\0';
	attempt->unbuilt = true;
	attempt_abandon(attempt);
	record_add(attempt);
}

void
build_requests(dlist_head *picked, uint64 round)
{
	Builder builder = {round, picked, picked->head.next};
	ErrorData *error;

	if (dlist_is_empty(picked))
		return;
	builder.scratch = AllocSetContextCreate(CurrentMemoryContext, "vector request", ALLOCSET_DEFAULT_SIZES);
	while ((error = subtransaction_try(build_rest, &builder)) != NULL)
	{
		if (builder.building != NULL && error->sqlerrcode == ERRCODE_CONFIG_FILE_ERROR)
			hold(&builder, end_building(&builder));
		else if (builder.building != NULL && compose_is_at_fault(error))
			fail(end_building(&builder), error->message);
		else
			ReThrowError(error);
	}
}

/*
 * fan_out.c
 *		Giving a stored message a delivery for each endpoint that wants it.
 *
 * This only inserts rows, and locks none, so senders wait neither on each other
 * nor on the worker.  An endpoint can thus be disabled or deleted just as a
 * delivery is queued for it; the worker cancels those.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "args/input.h"
#include "counts/tally.h"
#include "filter/filter.h"
#include "filter/labels.h"
#include "send/fan_out.h"
#include "send/subscribers.h"
#include "shmem/tenant_rates.h"
#include "shmem/wakeup.h"
#include "store/calls.h"
#include "store/ids.h"

#define MAX_ENDPOINT_IDS 10000

PG_FUNCTION_INFO_V1(vector_webhooks_filter_failed);

typedef struct FanOut
{
	Store *store;
	const Outgoing *outgoing;
	const pg_uuid_t *message_id;
	Filtering filtering;
} FanOut;

static void
insert_pending(FanOut *fan_out, const Subscriber *endpoint, pg_uuid_t *id)
{
	Row *row = store_new_row(fan_out->store, TABLE_QUEUE);
	TimestampTz due_at = id_time(id) + fan_out->outgoing->delay_us;

	row_set(row, QUEUE_ID, UUIDPGetDatum(id));
	row_set(row, QUEUE_MESSAGE_ID, UUIDPGetDatum(fan_out->message_id));
	row_set(row, QUEUE_ENDPOINT_ID, UUIDPGetDatum(&endpoint->id));
	row_set(row, QUEUE_DUE_AT, TimestampTzGetDatum(due_at));
	row_set(row, QUEUE_ATTEMPTS, Int32GetDatum(0));
	row_set(row, QUEUE_RETRIES_USED, Int32GetDatum(0));
	row_set(row, QUEUE_KIND, CharGetDatum(KIND_WEBHOOK));
	row_set_nullable(row, QUEUE_TENANT, endpoint->tenant);
	if (!fan_out->outgoing->ordering_key.isnull)
	{
		row_set_nullable(row, QUEUE_ORDERING_KEY, fan_out->outgoing->ordering_key);
		row_set(row, QUEUE_POSITION, Int64GetDatum(nextval_internal(catalog_relation("queue_position"), false)));
	}
	store_insert(fan_out->store, TABLE_QUEUE, row);
	wakeup_endpoint(&endpoint->id, due_at);
}

/* Logs a delivery that is over before it began, so that recovery finds it. */
static void
insert_ended(FanOut *fan_out, const Subscriber *endpoint, pg_uuid_t *id, const char *status, const char *reason)
{
	Row *row = store_new_row(fan_out->store, TABLE_HISTORY);

	row_set(row, HISTORY_DELIVERY_ID, UUIDPGetDatum(id));
	row_set(row, HISTORY_MESSAGE_ID, UUIDPGetDatum(fan_out->message_id));
	row_set(row, HISTORY_ENDPOINT_ID, UUIDPGetDatum(&endpoint->id));
	row_set(row, HISTORY_LOGGED_AT, TimestampTzGetDatum(id_time(id)));
	row_set(row, HISTORY_ATTEMPTS, Int32GetDatum(0));
	row_set(row, HISTORY_ATTEMPTED, BoolGetDatum(false));
	row_set(row, HISTORY_KIND, CharGetDatum(KIND_WEBHOOK));
	row_set(row, HISTORY_STATUS, CStringGetTextDatum(status));
	row_set_nullable(row, HISTORY_TENANT, endpoint->tenant);
	row_set(row, HISTORY_ERROR, CStringGetTextDatum(reason));
	tally_history(fan_out->store, row);
	store_insert(fan_out->store, TABLE_HISTORY, row);
}

static void
insert_cancelled(FanOut *fan_out, const Subscriber *endpoint, pg_uuid_t *id)
{
	insert_ended(fan_out, endpoint, id, "cancelled", REASON_DISABLED);
	wakeup_count(&endpoint->id, COUNT_DELIVERIES_CANCELLED, 1);
}

/* A worker raises the event: its NOTIFY would make the sender's commit queue up, and its PREPARE TRANSACTION fail. */
static void
insert_dead_letter(FanOut *fan_out, const Subscriber *endpoint, pg_uuid_t *id, const char *reason)
{
	Row *task;

	insert_ended(fan_out, endpoint, id, "failed", reason);
	wakeup_count(&endpoint->id, COUNT_DELIVERIES_FAILED, 1);

	task = store_new_row(fan_out->store, TABLE_TASKS);
	row_set(task, TASK_ID, UUIDPGetDatum(id));
	row_set(task, TASK_WORKER, CStringGetTextDatum("alerts"));
	row_set(task, TASK_HANDLER, CStringGetTextDatum("report_filter_failures"));
	row_set(task, TASK_DUE_AT, TimestampTzGetDatum(id_time(id)));
	row_set(task, TASK_ATTEMPTS, Int32GetDatum(0));
	store_insert(fan_out->store, TABLE_TASKS, task);
	wakeup_side_worker(WORKER_ALERTS);
}

static bool
wants_labels(const Subscriber *endpoint, Jsonb *carried)
{
	Datum stored = endpoint->labels.value;
	Jsonb *wanted;
	bool matches;

	if (endpoint->labels.isnull)
		return true;
	wanted = DatumGetJsonbP(stored);
	matches = labels_match(wanted, carried);
	if (JsonbPGetDatum(wanted) != stored)
		pfree(wanted);
	return matches;
}

static void
offer_to(void *context, const Subscriber *endpoint)
{
	FanOut *fan_out = context;
	Verdict verdict;
	pg_uuid_t id;

	CHECK_FOR_INTERRUPTS();
	if (!wants_labels(endpoint, fan_out->outgoing->labels))
		return;
	verdict = filter_judge(&fan_out->filtering, endpoint->event_types, endpoint->filter);
	if (!verdict.wanted && verdict.failure == NULL)
		return;

	id = id_generate();
	if (!endpoint->enabled)
		insert_cancelled(fan_out, endpoint, &id);
	else if (verdict.failure != NULL)
		insert_dead_letter(fan_out, endpoint, &id, verdict.failure);
	else
		insert_pending(fan_out, endpoint, &id);
}

/* tenant is the one that it must have, be that none; or NULL for any. */
static Subscriber
find_endpoint(Store *store, const pg_uuid_t *id, const NullableDatum *tenant)
{
	Row *endpoint = store_find(store, ENDPOINTS_BY_ID, id);
	char text[ID_TEXT_SIZE];

	if (endpoint != NULL && row_is_null(endpoint, ENDPOINT_DELETED_AT) &&
		text_equals(row_text(endpoint, ENDPOINT_KIND), span_of("endpoint")) &&
		(tenant == NULL ||
		 text_equals(row_text(endpoint, ENDPOINT_TENANT), tenant->isnull ? span_of("") : value_text(tenant->value))))
		return subscriber_of(endpoint);

	id_format(id, text);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("endpoint \"%s\" does not exist", text),
			errhint("Look it up in vector_endpoints, and pass its tenant if it has one."));
}

static void
offer_to_listed(FanOut *fan_out)
{
	ArrayType *array = fan_out->outgoing->endpoint_ids;
	size_t count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	pg_uuid_t *ids;

	input_require("an element of endpoint_ids", array_contains_nulls(array));
	if (count > MAX_ENDPOINT_IDS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("endpoint_ids has %zu elements, and the limit is %d", count, MAX_ENDPOINT_IDS),
				errhint("Leave it out to reach all of the tenant's endpoints."));

	ids = memcpy(palloc(count * UUID_LEN), ARR_DATA_PTR(array), count * UUID_LEN);
	qsort(ids, count, UUID_LEN, id_compare);
	count = qunique(ids, count, UUID_LEN, id_compare);
	for (size_t i = 0; i < count; i++)
	{
		Subscriber endpoint = find_endpoint(fan_out->store, &ids[i], &fan_out->outgoing->tenant);

		offer_to(fan_out, &endpoint);
	}
}

void
fan_out_message(Store *store, const Outgoing *outgoing, const pg_uuid_t *message_id)
{
	uint64 payer = outgoing->tenant.isnull ? 0 : tenant_key(value_text(outgoing->tenant.value));
	FanOut fan_out = {
		store, outgoing, message_id, {value_text(outgoing->event_type), outgoing->payload, payer, outgoing->accounts}};

	if (outgoing->endpoint_ids != NULL)
		offer_to_listed(&fan_out);
	else
		subscribers_visit(store, outgoing->tenant, offer_to, &fan_out);
	filter_finish(&fan_out.filtering);
}

Datum
vector_webhooks_filter_failed(PG_FUNCTION_ARGS)
{
	FanOut fan_out = {.message_id = PG_GETARG_UUID_P(0)};
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));
	Subscriber endpoint;

	PreventCommandIfReadOnly("filter_failed()");
	*id = id_generate();
	fan_out.store = store_open(GetActiveSnapshot());
	endpoint = find_endpoint(fan_out.store, PG_GETARG_UUID_P(1), NULL);
	insert_dead_letter(&fan_out, &endpoint, id, value_cstring(PG_GETARG_DATUM(2)));
	store_close(fan_out.store);
	PG_RETURN_UUID_P(id);
}

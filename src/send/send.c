/*
 * send.c
 *		Storing a message of any kind, and vector_send().
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "args/input.h"
#include "args/level.h"
#include "counts/tally.h"
#include "filter/labels.h"
#include "net/traceparent.h"
#include "send/event_types.h"
#include "send/fan_out.h"
#include "send/send.h"
#include "settings.h"
#include "shmem/shmem.h"
#include "store/calls.h"
#include "store/catalog.h"
#include "store/ids.h"

PG_FUNCTION_INFO_V1(vector_webhooks_send);
PG_FUNCTION_INFO_V1(vector_webhooks_store_message);

/* The id of the first message with this one's key. */
static pg_uuid_t *
claim_key(const Row *row, const pg_uuid_t *id)
{
	NullableDatum tenant = row_nullable(row, MESSAGE_TENANT);
	NullableDatum key = row_nullable(row, MESSAGE_IDEMPOTENCY_KEY);

	if (!catalog_is_current())
		return DatumGetUUIDP(CALL_SQL(claim_idempotency_key, tenant, key, ARG_UUID(id)).value);
	return DatumGetUUIDP(CALL_SQL(claim_key, tenant, key, row_nullable(row, MESSAGE_EVENT_TYPE), ARG_UUID(id)).value);
}

/*
 * Every message is stored here.  Returns false, and changes id to that of the first, if its idempotency key is a
 * repeat.
 */
static bool
store_message(Store *store, Row *row, pg_uuid_t *id, const char *traceparent)
{
	char clean[TRACEPARENT_LENGTH + 1];

	if (!row_is_null(row, MESSAGE_IDEMPOTENCY_KEY))
	{
		pg_uuid_t *first_id = claim_key(row, id);

		if (id_compare(first_id, id) != 0)
		{
			*id = *first_id;
			return false;
		}
	}
	row_set(row, MESSAGE_ID, UUIDPGetDatum(id));
	row_set(row, MESSAGE_CREATED_AT, TimestampTzGetDatum(id_time(id)));
	if (row_is_null(row, MESSAGE_TRACEPARENT) && traceparent != NULL && traceparent[0] != '\0' &&
		traceparent_clean(span_of(traceparent), clean))
		row_set(row, MESSAGE_TRACEPARENT, CStringGetTextDatum(clean));
	tally_message(store, row);
	store_insert(store, TABLE_MESSAGES, row);
	return true;
}

static Row *
webhook_row(Store *store, const Outgoing *outgoing)
{
	Row *row = store_new_row(store, TABLE_MESSAGES);

	row_set(row, MESSAGE_KIND, CharGetDatum(KIND_WEBHOOK));
	row_set_nullable(row, MESSAGE_TENANT, outgoing->tenant);
	row_set(row, MESSAGE_EVENT_TYPE, outgoing->event_type);
	row_set(row, MESSAGE_PAYLOAD, outgoing->payload);
	row_set_nullable(row, MESSAGE_IDEMPOTENCY_KEY, outgoing->idempotency_key);
	row_set_nullable(row, MESSAGE_ORDERING_KEY, outgoing->ordering_key);
	row_set(row, MESSAGE_AIMED, BoolGetDatum(outgoing->endpoint_ids != NULL));
	if (outgoing->delay_us > 0)
		row_set(row, MESSAGE_DELAYED_UNTIL, TimestampTzGetDatum(GetCurrentTimestamp() + outgoing->delay_us));
	if (outgoing->labels != NULL)
		row_set(row, MESSAGE_LABELS, JsonbPGetDatum(outgoing->labels));
	return row;
}

static bool
is_stored(const pg_uuid_t *id)
{
	Store *store;
	bool found;

	CommandCounterIncrement();
	store = store_open_latest();
	found = store_find(store, MESSAGES_BY_ID, id) != NULL;
	store_close(store);
	return found;
}

pg_uuid_t
send_message(const Outgoing *outgoing)
{
	pg_uuid_t id;
	Store *store;

	PreventCommandIfReadOnly("vector_send()");
	PreventCommandIfParallelMode("vector_send()");
	shmem_require();
	if (!catalog_lock(true))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the webhook extension was dropped while sending"));

	catalog_hold_version(RowExclusiveLock);
	if (outgoing->id != NULL && is_stored(outgoing->id))
		return *outgoing->id;
	id = outgoing->id != NULL ? *outgoing->id : id_generate();

	/*
	 * Like a foreign key check, read the latest state at any isolation level: an
	 * endpoint added during a long transaction gets its events, and managing
	 * endpoints cannot cause serialization failures in senders.
	 */
	store = store_open_latest();
	if (store_message(store, webhook_row(store, outgoing), &id,
					  outgoing->id != NULL ? outgoing->traceparent : settings.traceparent))
	{
		event_types_check(store, outgoing->event_type);
		fan_out_message(store, outgoing, &id);
	}
	store_close(store);
	return id;
}

Outgoing
send_check_arguments(const NullableDatum args[7], Oid payload_type)
{
	Outgoing outgoing = {.tenant = args[2], .idempotency_key = args[3], .ordering_key = args[6]};

	input_require("event_type", args[0].isnull);
	input_require("payload", args[1].isnull);
	outgoing.event_type = input_event_type(value_text(args[0].value), false);
	outgoing.payload = input_payload(args[1].value, payload_type);
	if (!outgoing.tenant.isnull)
		input_check_tenant(outgoing.tenant.value);
	if (!outgoing.idempotency_key.isnull)
		input_check_key("idempotency_key", outgoing.idempotency_key.value);
	if (!outgoing.ordering_key.isnull)
		input_check_key("ordering_key", outgoing.ordering_key.value);
	if (!args[4].isnull)
		outgoing.endpoint_ids = DatumGetArrayTypeP(args[4].value);
	if (!args[5].isnull)
		outgoing.delay_us = input_delay(DatumGetIntervalP(args[5].value));
	return outgoing;
}

Datum
vector_webhooks_send(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));
	Outgoing outgoing;

	level_require("vector_send");
	outgoing = send_check_arguments(fcinfo->args, get_fn_expr_argtype(fcinfo->flinfo, 1));
	/* Until ALTER EXTENSION UPDATE, the function lacks this argument. */
	if (PG_NARGS() > 7 && !PG_ARGISNULL(7))
		outgoing.labels = labels_clean(PG_GETARG_JSONB_P(7), false);
	*id = send_message(&outgoing);
	PG_RETURN_UUID_P(id);
}

/* For the other kinds, whose row SQL has filled in. */
Datum
vector_webhooks_store_message(PG_FUNCTION_ARGS)
{
	Store *store = store_open(GetActiveSnapshot());
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));
	Row *row;

	PreventCommandIfReadOnly("sending");
	row = store_new_row(store, TABLE_MESSAGES);
	ExecStoreHeapTupleDatum(PointerGetDatum(PG_GETARG_HEAPTUPLEHEADER(0)), row);
	row_set(row, MESSAGE_MADE_IN, Int64GetDatum(store_this_database()));
	*id = row_is_null(row, MESSAGE_ID) ? id_generate() : *row_uuid(row, MESSAGE_ID);
	store_message(store, row, id, settings.traceparent);
	store_close(store);
	PG_RETURN_UUID_P(id);
}

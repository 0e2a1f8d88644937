/*
 * ack.c
 *		vector_ack: a poller's word on the deliveries that it has.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/snapmgr.h"

#include "args/input.h"
#include "poll/lease.h"
#include "shmem/shmem.h"
#include "store/ids.h"

PG_FUNCTION_INFO_V1(vector_webhooks_ack);

enum
{
	ACK_IDS,
	ACK_ERROR,
	ACK_TENANT,
	ACK_ENDPOINT_ID
};

/* A lease that this transaction took cannot run out, since nobody else can touch the row. */
static bool
is_held(Row *delivery, TimestampTz now)
{
	return row_is_leased(delivery) && (lease_end(delivery) > now || store_row_is_own(delivery));
}

/* A batch is nearly always of one endpoint, and *admitted is the last that was in scope. */
static bool
is_in_scope(Store *store, const Row *delivery, FunctionCallInfo fcinfo, pg_uuid_t *admitted)
{
	const pg_uuid_t *endpoint_id = row_uuid(delivery, QUEUE_ENDPOINT_ID);
	const Row *endpoint;

	if (id_compare(endpoint_id, admitted) == 0)
		return true;
	if (!PG_ARGISNULL(ACK_ENDPOINT_ID) && id_compare(endpoint_id, PG_GETARG_UUID_P(ACK_ENDPOINT_ID)) != 0)
		return false;
	endpoint = store_find(store, ENDPOINTS_BY_ID, endpoint_id);
	if (endpoint == NULL || row_is_foreign(endpoint, ENDPOINT_MADE_IN) ||
		(!PG_ARGISNULL(ACK_TENANT) &&
		 !text_equals(row_text(endpoint, ENDPOINT_TENANT), value_text(PG_GETARG_DATUM(ACK_TENANT)))))
		return false;
	*admitted = *endpoint_id;
	return true;
}

static bool
acknowledge(Settlement *settlement, const pg_uuid_t *id, FunctionCallInfo fcinfo, pg_uuid_t *admitted)
{
	Row *delivery = store_find_in_turn(settlement->store, QUEUE_BY_ID, id);

	if (delivery == NULL || !is_held(delivery, settlement->now) ||
		!is_in_scope(settlement->store, delivery, fcinfo, admitted))
		return false;
	return PG_ARGISNULL(ACK_ERROR) ? lease_succeed(settlement, delivery) :
									 lease_fail(settlement, delivery, PG_GETARG_DATUM(ACK_ERROR));
}

Datum
vector_webhooks_ack(PG_FUNCTION_ARGS)
{
	Settlement settlement = {.now = GetCurrentTimestamp()};
	int64 acknowledged = 0;
	pg_uuid_t admitted = {0};
	ArrayType *array;
	pg_uuid_t *ids;
	size_t count;

	PreventCommandIfReadOnly("vector_ack()");
	shmem_require();
	if (PG_ARGISNULL(ACK_IDS))
		PG_RETURN_INT64(0);
	array = PG_GETARG_ARRAYTYPE_P_COPY(ACK_IDS);
	input_require("an element of delivery_ids", array_contains_nulls(array));
	ids = (pg_uuid_t *) ARR_DATA_PTR(array);
	count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	qsort(ids, count, UUID_LEN, id_compare);
	count = qunique(ids, count, UUID_LEN, id_compare);

	/* The poll may be younger than this transaction's snapshot. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	settlement.store = store_open(GetActiveSnapshot());
	for (size_t i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		acknowledged += acknowledge(&settlement, &ids[i], fcinfo, &admitted);
	}
	store_close(settlement.store);
	PopActiveSnapshot();
	lease_finish(&settlement);
	PG_RETURN_INT64(acknowledged);
}

/*
 * history.c
 *		Writing what happened to a delivery.
 */
#include "postgres.h"

#include "counts/tally.h"
#include "limits/outcome.h"
#include "queue/history.h"
#include "shmem/wakeup.h"
#include "store/calls.h"
#include "store/ids.h"

static const struct
{
	const char *status;
	Counter counter;
} endings[] = {
	[ENDING_SUCCEEDED] = {"succeeded", COUNT_DELIVERIES_SUCCEEDED},
	[ENDING_FAILED] = {"failed", COUNT_DELIVERIES_FAILED},
	[ENDING_CANCELLED] = {"cancelled", COUNT_DELIVERIES_CANCELLED},
};

static bool write_singly;

void
history_write_singly(bool singly)
{
	write_singly = singly;
}

static void
write_row(Store *store, Row *row, Ending ending, const char *reason)
{
	char kind = DatumGetChar(row_datum(row, HISTORY_KIND));

	row_set_nullable(row, HISTORY_STATUS, ARG_TEXT(endings[ending].status));
	tally_history(store, row);
	if (write_singly)
		store_insert(store, TABLE_HISTORY, row);
	else
		store_append(store, TABLE_HISTORY, row);
	if (ending == ENDING_NONE)
		return;

	wakeup_count(row_uuid(row, HISTORY_ENDPOINT_ID), endings[ending].counter, 1);
	if (ending == ENDING_FAILED && kind != KIND_TEST)
		CALL_SQL(report_failure, row_nullable(row, HISTORY_ENDPOINT_ID), row_nullable(row, HISTORY_DELIVERY_ID),
				 row_nullable(row, HISTORY_MESSAGE_ID), row_nullable(row, HISTORY_ATTEMPTS), ARG_TEXT(reason),
				 row_nullable(row, HISTORY_ERROR));
	if (kind == KIND_CALL)
		CALL_SQL(call_ended, row_nullable(row, HISTORY_MESSAGE_ID));
}

/* As a rule an endpoint has missed nothing as new as what it now gets, and one look shows that for a run of results. */
static bool
may_be_missed(Store *store, const Result *result)
{
	static struct
	{
		uint64 store;
		pg_uuid_t endpoint_id;
		bool has_looked;
		bool found_none;
		pg_uuid_t since; /* the message from which it looked */
	} run;

	if (run.store != store_serial(store) || id_compare(&run.endpoint_id, result->endpoint_id) != 0)
	{
		run.store = store_serial(store);
		run.endpoint_id = *result->endpoint_id;
		run.has_looked = false;
		return true;
	}
	if (!run.has_looked || (run.found_none && id_compare(result->message_id, &run.since) < 0))
	{
		run.since = *result->message_id;
		STORE_SCAN(store, HISTORY_MISSED, EQUALS(UUIDPGetDatum(&run.endpoint_id)), AT_LEAST(UUIDPGetDatum(&run.since)));
		run.found_none = store_range_is_empty(store, HISTORY_MISSED);
		run.has_looked = true;
	}
	return !run.found_none;
}

/* A resend can arrive after the first delivery failed, and a request in flight after its own was cancelled. */
static void
settle_if_missed(Store *store, const Result *result)
{
	STORE_SCAN(store, HISTORY_MISSED, EQUALS(UUIDPGetDatum(result->endpoint_id)),
			   EQUALS(UUIDPGetDatum(result->message_id)));
	if (store_next(store, HISTORY_MISSED) != NULL)
		CALL_SQL(settle_delivered, ARG_UUID(result->endpoint_id), ARG_UUID(result->message_id));
}

void
history_add_attempt(Store *store, const Result *result, Ending ending)
{
	Row *row = store_new_row(store, TABLE_HISTORY);

	row_set(row, HISTORY_DELIVERY_ID, PointerGetDatum(result->delivery_id));
	row_set(row, HISTORY_MESSAGE_ID, PointerGetDatum(result->message_id));
	row_set(row, HISTORY_ENDPOINT_ID, PointerGetDatum(result->endpoint_id));
	row_set(row, HISTORY_LOGGED_AT, TimestampTzGetDatum(result->started_at));
	row_set(row, HISTORY_ATTEMPTS, Int32GetDatum(result->number));
	row_set(row, HISTORY_DURATION_US, Int32GetDatum((int32) Min(result->duration, PG_INT32_MAX)));
	row_set(row, HISTORY_ATTEMPTED, BoolGetDatum(true));
	row_set(row, HISTORY_SUCCESS, BoolGetDatum(result->success));
	row_set(row, HISTORY_KIND, CharGetDatum(result->kind));
	row_set_nullable(row, HISTORY_TENANT, result->tenant);
	if (result->status != NO_ANSWER)
		row_set(row, HISTORY_STATUS_CODE, Int16GetDatum((int16) result->status));
	if (!result->success)
	{
		row_set(row, HISTORY_CAUSE, CStringGetTextDatum(result->cause));
		row_set(row, HISTORY_ERROR, CStringGetTextDatum(result->error));
	}
	else
	{
		if (result->delayed_until != DT_NOBEGIN)
			row_set(row, HISTORY_DELAYED_UNTIL, TimestampTzGetDatum(result->delayed_until));
		wakeup_count_delay(result->endpoint_id, tally_delay(row));
	}
	if (result->response.start != NULL)
		row_set(row, HISTORY_RESPONSE_BODY, value_of_text(result->response));
	write_row(store, row, ending, result->is_gone ? "the endpoint is gone" : "no attempts left");
	if (result->success && may_be_missed(store, result))
		settle_if_missed(store, result);
}

void
history_add_ending(Store *store, const Row *delivery, Ending ending, const char *reason)
{
	Row *row = store_new_row(store, TABLE_HISTORY);

	row_set(row, HISTORY_DELIVERY_ID, row_datum(delivery, QUEUE_ID));
	row_set(row, HISTORY_MESSAGE_ID, row_datum(delivery, QUEUE_MESSAGE_ID));
	row_set(row, HISTORY_ENDPOINT_ID, row_datum(delivery, QUEUE_ENDPOINT_ID));
	row_set(row, HISTORY_LOGGED_AT, TimestampTzGetDatum(GetCurrentTimestamp()));
	row_set(row, HISTORY_ATTEMPTS, row_datum(delivery, QUEUE_ATTEMPTS));
	row_set(row, HISTORY_ATTEMPTED, BoolGetDatum(false));
	row_set(row, HISTORY_KIND, row_datum(delivery, QUEUE_KIND));
	row_set_nullable(row, HISTORY_TENANT, row_nullable(delivery, QUEUE_TENANT));
	row_set(row, HISTORY_ERROR, CStringGetTextDatum(reason));
	write_row(store, row, ending, reason);
}

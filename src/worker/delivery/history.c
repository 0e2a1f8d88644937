/*
 * history.c
 *		Writing what happened to a delivery.
 */
#include "postgres.h"

#include "limits/outcome.h"
#include "shmem/wakeup.h"
#include "store/calls.h"
#include "worker/delivery/history.h"
#include "worker/delivery/transaction.h"

static const struct
{
	const char *status;
	Counter counter;
} endings[] = {
	[ENDING_SUCCEEDED] = {"succeeded", COUNT_DELIVERIES_SUCCEEDED},
	[ENDING_FAILED] = {"failed", COUNT_DELIVERIES_FAILED},
	[ENDING_CANCELLED] = {"cancelled", COUNT_DELIVERIES_CANCELLED},
};

static void
write_row(Store *store, Row *row, Ending ending, const char *reason)
{
	char kind = DatumGetChar(row_datum(row, HISTORY_KIND));

	row_set_nullable(row, HISTORY_STATUS, ARG_TEXT(endings[ending].status));
	if (transactions_are_careful())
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

void
history_add_attempt(Store *store, const Attempt *attempt, NullableDatum tenant, Ending ending)
{
	const HttpExchange *exchange = &attempt->exchange;
	Row *row = store_new_row(store, TABLE_HISTORY);

	row_set(row, HISTORY_DELIVERY_ID, PointerGetDatum(&attempt->delivery_id));
	row_set(row, HISTORY_MESSAGE_ID, PointerGetDatum(&attempt->message_id));
	row_set(row, HISTORY_ENDPOINT_ID, PointerGetDatum(&attempt->lane->id));
	row_set(row, HISTORY_LOGGED_AT, TimestampTzGetDatum(attempt->started_at));
	row_set(row, HISTORY_ATTEMPTS, Int32GetDatum(attempt->number));
	row_set(row, HISTORY_DURATION_US, Int32GetDatum((int32) Min(attempt->duration, PG_INT32_MAX)));
	row_set(row, HISTORY_ATTEMPTED, BoolGetDatum(true));
	row_set(row, HISTORY_SUCCESS, BoolGetDatum(outcome_is_success(exchange->status)));
	row_set(row, HISTORY_KIND, CharGetDatum(attempt->kind));
	row_set_nullable(row, HISTORY_TENANT, tenant);
	if (exchange->status != NO_ANSWER)
		row_set(row, HISTORY_STATUS_CODE, Int16GetDatum((int16) exchange->status));
	if (!outcome_is_success(exchange->status))
	{
		row_set(row, HISTORY_CAUSE, CStringGetTextDatum(exchange->cause));
		row_set(row, HISTORY_ERROR, CStringGetTextDatum(exchange->error));
	}
	if (exchange->response != NULL)
		row_set(row, HISTORY_RESPONSE_BODY, value_of_text((Span){exchange->response, exchange->response_length}));
	write_row(store, row, ending, outcome_is_gone(exchange->status) ? "the endpoint is gone" : "no attempts left");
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

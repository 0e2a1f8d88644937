/*
 * trigger.c
 *		vector_trigger(): a webhook for each changed row.
 *
 * Turning a row into JSON can run its types' casts, so this runs with the
 * rights of whoever changed the row.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "mb/pg_wchar.h"
#include "utils/rel.h"

#include "args/input.h"
#include "send/send.h"
#include "send/trigger/labels.h"
#include "send/trigger/rows.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_trigger);

typedef struct Watch
{
	TriggerOptions options;
	RowReader reader;
} Watch;

/* The executor keeps one FmgrInfo for each trigger and table, for one statement. */
static const Watch *
cached_watch(FunctionCallInfo fcinfo)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller_context = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		Relation table = ((TriggerData *) fcinfo->context)->tg_relation;
		const Trigger *trigger = ((TriggerData *) fcinfo->context)->tg_trigger;
		Watch *watch = palloc(sizeof(Watch));

		watch->options = trigger_options_parse(RelationGetRelid(table), trigger);
		watch->reader = rows_prepare(table, &watch->options);
		fcinfo->flinfo->fn_extra = watch;
		MemoryContextSwitchTo(caller_context);
	}
	return fcinfo->flinfo->fn_extra;
}

static const char *
tenant_of(const Watch *watch, const RowImage *row)
{
	int position = watch->options.tenant_column - 1;

	if (position < 0 || row->values[position].isnull)
		return NULL;
	return rows_value_text(row->values[position].value, TupleDescAttr(watch->reader.table, position)->atttypid);
}

static bool
can_be_tenant(const char *tenant)
{
	return tenant == NULL || (*tenant != '\0' && strlen(tenant) <= MAX_TENANT_BYTES);
}

static bool
is_same_tenant(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* An empty tenant cannot count as none: the row would go to the endpoints that have no tenant. */
static NullableDatum
checked_tenant(const Watch *watch, const char *tenant)
{
	if (!can_be_tenant(tenant))
		ereport(ERROR, errcode(*tenant == '\0' ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				*tenant == '\0' ?
					errmsg("tenant must not be an empty string") :
					errmsg("tenant is too long: %zu bytes, and the limit is %d", strlen(tenant), MAX_TENANT_BYTES),
				errhint("It comes from the argument '%s' of vector_trigger. Store a tenant there or NULL, or leave "
						"such rows out with the trigger's WHEN.",
						watch->options.tenant_argument));
	return (NullableDatum){tenant != NULL ? CStringGetTextDatum(tenant) : 0, tenant == NULL};
}

/* Cutting a long key short can only put more in order than was asked. */
static NullableDatum
ordering_key(const Watch *watch, const RowImage *row)
{
	StringInfo key;
	ListCell *cell;

	if (watch->options.order == NIL)
		return (NullableDatum){.isnull = true};

	key = makeStringInfo();
	appendStringInfoString(key, watch->options.table_name);
	foreach(cell, watch->options.order)
	{
		int position = lfirst_int(cell) - 1;

		appendStringInfoChar(key, foreach_current_index(cell) == 0 ? ':' : ',');
		if (!row->values[position].isnull)
			appendStringInfoString(key, rows_key_text(row->values[position].value,
													  TupleDescAttr(watch->reader.table, position)->atttypid));
	}
	return (NullableDatum){value_of_text((Span){key->data, pg_mbcliplen(key->data, key->len, MAX_KEY_BYTES)})};
}

static void
send_change(const Watch *watch, Change change, const char *tenant, const RowImage *old_row, const RowImage *new_row)
{
	send_message(&(Outgoing){.event_type = watch->options.event_types[change],
							 .payload = rows_payload(&watch->reader, old_row, new_row),
							 .tenant = checked_tenant(watch, tenant),
							 .idempotency_key.isnull = true,
							 .labels = labels_of_change(&watch->reader, &watch->options, old_row, new_row),
							 .ordering_key = ordering_key(watch, change == CHANGE_DELETED ? old_row : new_row)});
}

/* A row that changes hands leaves one tenant and comes to another.  Neither may see the other's version. */
static void
send_update(const Watch *watch, const RowImage *old_row, const RowImage *new_row)
{
	const char *old_tenant = tenant_of(watch, old_row);
	const char *new_tenant = tenant_of(watch, new_row);

	if (!is_same_tenant(old_tenant, new_tenant))
	{
		if (can_be_tenant(old_tenant))
			send_change(watch, CHANGE_DELETED, old_tenant, old_row, NULL);
		send_change(watch, CHANGE_CREATED, new_tenant, NULL, new_row);
	}
	else if (!watch->options.skip_unchanged || !rows_are_same(old_row, new_row) ||
			 !labels_are_same(&watch->reader, &watch->options, old_row, new_row))
		send_change(watch, CHANGE_UPDATED, new_tenant, old_row, new_row);
}

Datum
vector_webhooks_trigger(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	const Watch *watch;
	const RowImage *row;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("vector_trigger can only be called as a trigger"),
				errhint("Name it in CREATE TRIGGER, or call vector_send."));

	watch = cached_watch(fcinfo);
	rows_forget(&watch->reader);
	row = rows_read(&watch->reader, data->tg_trigslot);
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		send_change(watch, CHANGE_CREATED, tenant_of(watch, row), NULL, row);
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		send_change(watch, CHANGE_DELETED, tenant_of(watch, row), row, NULL);
	else
		send_update(watch, row, rows_read(&watch->reader, data->tg_newslot));
	return PointerGetDatum(NULL);
}

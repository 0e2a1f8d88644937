/*
 * subscribers.c
 *		Reading a tenant's endpoints, once for a run of sends to that tenant.
 *
 * Two stores with the same moment see the same rows, so the copy can never be
 * stale, and nothing need invalidate it.  It is made only by the second send in
 * a row that has the same tenant and moment, so other sends pay next to nothing.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "args/input.h"
#include "send/subscribers.h"

/* Past this a tenant's endpoints are not kept, and reading them is a small part of its sends. */
#define MAX_COPY_BYTES (64 * 1024)

typedef struct Copy
{
	MemoryContext memory;
	List *subscribers;
} Copy;

/* Of the last send.  A visit takes the copy away, since a trigger on our tables may send too, or fail. */
static struct
{
	Moment moment;
	char tenant[MAX_TENANT_BYTES + 1]; /* empty for none, which no tenant's name is */
	bool is_too_large;
	Copy *copy;
} last;

Subscriber
subscriber_of(const Row *endpoint)
{
	return (Subscriber){*row_uuid(endpoint, ENDPOINT_ID),		 DatumGetBool(row_datum(endpoint, ENDPOINT_ENABLED)),
						row_nullable(endpoint, ENDPOINT_TENANT), row_nullable(endpoint, ENDPOINT_EVENT_TYPES),
						row_nullable(endpoint, ENDPOINT_FILTER), row_nullable(endpoint, ENDPOINT_LABELS)};
}

static void
scan(Store *store, NullableDatum tenant, SubscriberVisitor visit, void *context)
{
	Row *endpoint;

	STORE_SCAN(store, ENDPOINTS_BY_TENANT, {BTEqualStrategyNumber, tenant});
	while ((endpoint = store_next(store, ENDPOINTS_BY_TENANT)) != NULL)
	{
		Subscriber subscriber = subscriber_of(endpoint);

		visit(context, &subscriber);
	}
}

static void
copy_value(NullableDatum *value)
{
	if (!value->isnull)
		value->value = datumCopy(value->value, false, -1);
}

static bool
is_full(const Copy *copy)
{
	return MemoryContextMemAllocated(copy->memory, false) > MAX_COPY_BYTES;
}

static void
add_to_copy(void *context, const Subscriber *original)
{
	Copy *copy = context;
	MemoryContext caller_context;
	Subscriber *subscriber;

	if (is_full(copy))
		return;
	caller_context = MemoryContextSwitchTo(copy->memory);
	subscriber = memcpy(palloc(sizeof(Subscriber)), original, sizeof(Subscriber));
	copy_value(&subscriber->tenant);
	copy_value(&subscriber->event_types);
	copy_value(&subscriber->filter);
	copy_value(&subscriber->labels);
	copy->subscribers = lappend(copy->subscribers, subscriber);
	MemoryContextSwitchTo(caller_context);
}

/* NULL if there are too many. */
static Copy *
make_copy(Store *store, NullableDatum tenant)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "vector subscribers", ALLOCSET_SMALL_SIZES);
	Copy *copy = MemoryContextAlloc(memory, sizeof(Copy));

	*copy = (Copy){memory, NIL};
	scan(store, tenant, add_to_copy, copy);
	if (!is_full(copy))
		return copy;
	MemoryContextDelete(memory);
	return NULL;
}

static bool
repeats_last(Moment moment, Span tenant)
{
	return moment_equals(moment, last.moment) && text_equals(tenant, span_of(last.tenant));
}

static void
note_last(Moment moment, Span tenant, Copy *copy)
{
	if (last.copy != NULL)
		MemoryContextDelete(last.copy->memory);
	if (copy != NULL)
		MemoryContextSetParent(copy->memory, TopMemoryContext);
	last.copy = copy;
	last.is_too_large = false;
	last.moment = text_copy(tenant, last.tenant, sizeof(last.tenant)) ? moment : (Moment){0};
}

void
subscribers_visit(Store *store, NullableDatum tenant, SubscriberVisitor visit, void *context)
{
	Span name = tenant.isnull ? span_of("") : value_text(tenant.value);
	Moment moment = store_moment(store);
	Copy *copy = NULL;
	ListCell *cell;

	if (!repeats_last(moment, name))
		note_last(moment, name, NULL);
	else if (!last.is_too_large)
	{
		copy = last.copy != NULL ? last.copy : make_copy(store, tenant);
		last.is_too_large = copy == NULL;
		last.copy = NULL;
	}
	if (copy == NULL)
	{
		scan(store, tenant, visit, context);
		return;
	}

	MemoryContextSetParent(copy->memory, CurrentMemoryContext);
	foreach(cell, copy->subscribers)
		visit(context, lfirst(cell));
	note_last(moment, name, copy);
}

/*
 * subscribers.h
 *		What a send needs to know of a tenant's endpoints.
 */
#ifndef VECTOR_SUBSCRIBERS_H
#define VECTOR_SUBSCRIBERS_H

#include "store/store.h"

typedef struct Subscriber
{
	pg_uuid_t id;
	bool enabled;
	NullableDatum tenant;
	NullableDatum event_types;
	NullableDatum filter;
	NullableDatum labels;
} Subscriber;

typedef void (*SubscriberVisitor)(void *context, const Subscriber *subscriber);

/* Valid for as long as the row is. */
extern Subscriber subscriber_of(const Row *endpoint);

/* The store must come from store_open_latest(). */
extern void subscribers_visit(Store *store, NullableDatum tenant, SubscriberVisitor visit, void *context);

#endif

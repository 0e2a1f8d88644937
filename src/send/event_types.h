/*
 * event_types.h
 *		Holding what is sent against the event catalogue.
 */
#ifndef VECTOR_EVENT_TYPES_H
#define VECTOR_EVENT_TYPES_H

#include "store/store.h"

/* Warn of a type that the catalogue lacks, or refuse it, as vector.unknown_event_types says. */
extern void event_types_check(Store *store, Datum event_type);

#endif

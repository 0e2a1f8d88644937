/*
 * export.h
 *		Sending spans to the collector of vector.otlp_url.
 */
#ifndef VECTOR_EXPORT_H
#define VECTOR_EXPORT_H

#include "base/clock.h"
#include "base/text.h"

/* Takes a span's JSON, or drops it if the backlog is full. */
extern void export_add(Span span);

/* Start a batch if one is due, or at once if the worker is stopping. */
extern void export_run(Instant now, bool stopping);

/* Whether a stopping worker should wait a moment more. */
extern bool export_is_finishing(Instant now);

#endif

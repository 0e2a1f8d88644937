/*
 * http.h
 *		Many HTTP requests at once, without blocking.
 */
#ifndef VECTOR_HTTP_H
#define VECTOR_HTTP_H

#include "worker/http/exchange.h"

extern void http_init(void);

/* Apply changed settings.  Returns how many requests may be in flight. */
extern int http_configure(void);

/* An exchange that has ended can be started again. */
extern void http_start(HttpExchange *exchange);

/* End an exchange that is not under way, with no answer. */
extern void http_fail(HttpExchange *exchange, const char *cause, const char *detail);

/* Do whatever can be done without waiting. */
extern void http_advance(void);

/* The next exchange that has finished, or NULL. */
extern HttpExchange *http_next_finished(void);

/* http_advance() has work at this time, or when poller_descriptor() is readable. */
extern Instant http_deadline(void);

#endif

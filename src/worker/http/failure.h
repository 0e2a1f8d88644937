/*
 * failure.h
 *		Saying why a request got no answer, and whose fault that was.
 */
#ifndef VECTOR_FAILURE_H
#define VECTOR_FAILURE_H

#include "worker/http/handle.h"

#define PROXY_WANTS_LOGIN 407
#define CAUSE_CERTIFICATE_REJECTED "TLS certificate rejected"

/* Leave an exchange with no answer.  The texts may come from strangers, and must not lie in the exchange. */
extern void failure_set(HttpExchange *exchange, const char *cause, const char *detail);

/* The same for a proxy that answered with this status. */
extern void failure_blame_proxy(HttpExchange *exchange, int status);

extern void failure_explain(const Transfer *transfer, CURLcode code);
extern bool failure_is_lost_connection(CURLcode code);

/* Forget an exchange's result. */
extern void failure_clear(HttpExchange *exchange);

#endif

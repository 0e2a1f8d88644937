/*
 * exchange.h
 *		A request, and what came of it.
 */
#ifndef VECTOR_EXCHANGE_H
#define VECTOR_EXCHANGE_H

#include <curl/curl.h>

#include "lib/ilist.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/chat_answer.h"

/* An endpoint's own TLS, as PEM text.  Each part may be empty. */
typedef struct HttpTls
{
	Span certificate;
	Span key;
	Span authority; /* trusted instead of the server's */
} HttpTls;

typedef struct HttpRequest
{
	const char *url;
	const char *method; /* NULL for POST */
	struct curl_slist *headers;
	Span body; /* start is NULL for none */
	long timeout_ms;
	size_t response_limit;
	HttpTls tls;
	ChatService service;
	bool is_own;		/* the application chose the URL, so it may lead to vector.internal_networks */
	bool from_settings; /* a superuser chose the URL, so it may be plain http or a private address */
} HttpRequest;

typedef struct HttpExchange
{
	HttpRequest request; /* what it points to must last until the exchange has finished */
	uint8 line;			 /* a hash of its tenant; lines take turns at new connections */

	/* If set, this is called when the exchange ends, and says whether http_next_finished() is to return it. */
	bool (*on_end)(struct HttpExchange *exchange);
	void *owner; /* for on_end */

	int status;		   /* or NO_ANSWER */
	bool is_gone;	   /* the receiver wants no more requests */
	int64 retry_after; /* microseconds */
	char *response;	   /* from malloc(); NULL if empty */
	size_t response_length;
	char cause[32]; /* both ASCII, and empty on success */
	char error[CURL_ERROR_SIZE];
	bool inconclusive; /* a kept connection was silent, which a new one may not be */

	/* Private. */
	dlist_node node; /* in whichever list it waits */
	uint16 origin;	 /* a hash */
	bool closes;	 /* its connection is not to be kept */
} HttpExchange;

static inline HttpExchange *
http_pop_exchange(dlist_head *list)
{
	return dlist_container(HttpExchange, node, dlist_pop_head_node(list));
}

#endif

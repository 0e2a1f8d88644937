/*
 * handle.h
 *		What goes with one of libcurl's easy handles.
 *
 * libcurl calls back into the files that include this one.  A callback must not
 * raise an error, allocate with palloc() or check for interrupts: a long jump
 * would leave libcurl in an unknown state.
 */
#ifndef VECTOR_HANDLE_H
#define VECTOR_HANDLE_H

#include "net/address.h"
#include "worker/http/exchange.h"

/* What the callbacks learn during one request. */
typedef struct Progress
{
	bool repeated;		  /* this is the second try, after a stale connection or session */
	bool connected;		  /* it has opened a socket, and sent nothing on it yet */
	bool reused;		  /* it was last sent on a kept connection */
	bool reached;		  /* it has got past the proxy, if there is one */
	bool proxy_tls_due;	  /* the next handshake is with the proxy */
	bool offered_session; /* it has offered to resume one, and has not been sent since */
	bool encoded;		  /* the answer has named a content coding */
	bool unreadable;	  /* its body is not to be decoded */
	size_t received;
	int os_error;
	Refusal refusal; /* of the last address that was refused */
	char blocked_address[48];
} Progress;

/* Easy handles are costly to make, so they are kept for further requests. */
typedef struct Transfer
{
	slist_node node;
	CURL *easy;
	CURLU *url;
	char *url_text; /* what url was parsed from, or NULL */
	struct curl_slist omitted_headers[2];
	struct Pool *pool;
	uint32 pool_number; /* never used again, so it stands for the pool's authorities */
	HttpExchange *exchange;
	Progress progress;

	/* The options that it has now. */
	int generation; /* of the settings; 0 once a request has set options of its own */
	bool via_proxy;
	bool takes_http;
	bool clears_names;

	char error[CURL_ERROR_SIZE];
} Transfer;

#endif

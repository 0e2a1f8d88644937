/*
 * oauth2.h
 *		Requests that carry a token from the client-credentials grant.
 */
#ifndef VECTOR_OAUTH2_H
#define VECTOR_OAUTH2_H

#include "utils/uuid.h"

#include "worker/http/http.h"

/* One for each exchange.  It, and what it points to, must last until that has finished. */
typedef struct OAuth2Client
{
	pg_uuid_t endpoint_id;
	int generation; /* a token of another generation is not used */
	const char *token_url;
	char *login; /* a header line, or NULL */
	Span form;
	const char *token_header; /* which carries the bare token; NULL for Authorization: Bearer */

	/* Private, and zero at first. */
	struct curl_slist bearer;
	bool repeated;
} OAuth2Client;

/* As http_start().  If no token can be had, the exchange ends with no answer and says why. */
extern void oauth2_start(HttpExchange *exchange, OAuth2Client *client);

#endif

/*
 * credentials.c
 *		An endpoint's client certificate, authority and OAuth2 client, for one request.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/draft.h"
#include "worker/delivery/credentials.h"
#include "worker/http/oauth2.h"

struct Credentials
{
	OAuth2Client oauth2; /* its token_url is NULL if there is none */
	char text[FLEXIBLE_ARRAY_MEMBER];
};

/* Copy text to *next, with a NUL. */
static char *
keep(char **next, Span text)
{
	char *kept = memcpy(*next, text.start, text.length);

	kept[text.length] = '\0';
	*next += text.length + 1;
	return kept;
}

/*
 * OpenSSL skips a line before the PEM blocks, but libcurl compares it.  So with
 * the endpoint's id there, not even equal certificates share a connection.
 */
static Span
keep_pem(char **next, const Row *endpoint, Span pem)
{
	char *line = *next;

	if (pem.length == 0)
		return pem;
	id_format(row_uuid(endpoint, ENDPOINT_ID), line);
	line[ID_TEXT_SIZE - 1] = '\n';
	*next += ID_TEXT_SIZE;
	keep(next, pem);
	return (Span){line, ID_TEXT_SIZE + pem.length};
}

/* The stored form is that of vector_internal.token_request(). */
static void
read_token_request(OAuth2Client *client, char *lines)
{
	const char *form;

	client->token_url = strsep(&lines, "\n");
	client->login = strsep(&lines, "\n");
	form = strsep(&lines, "\n");
	client->form = span_of(form != NULL ? form : "");
	client->token_header = lines;
	if (client->login != NULL && client->login[0] == '\0')
		client->login = NULL;
}

Credentials *
credentials_load(const Row *endpoint, HttpRequest *request)
{
	Span certificate = row_text(endpoint, ENDPOINT_TLS_CERTIFICATE);
	Span authority = row_text(endpoint, ENDPOINT_TLS_CA);
	Span token_request = row_text(endpoint, ENDPOINT_OAUTH2_REQUEST);
	Span key;
	Credentials *credentials;
	char *next;

	if (certificate.length + authority.length + token_request.length == 0)
		return NULL;
	key = draft_open(row_text(endpoint, ENDPOINT_TLS_KEY));
	token_request = draft_open(token_request);

	credentials = MemoryContextAllocZero(TopMemoryContext, sizeof(Credentials) + (size_t) 4 * (ID_TEXT_SIZE + 1) +
															   certificate.length + key.length + authority.length +
															   token_request.length);
	next = credentials->text;
	request->tls.certificate = keep_pem(&next, endpoint, certificate);
	request->tls.key = keep_pem(&next, endpoint, key);
	request->tls.authority = keep_pem(&next, endpoint, authority);
	if (token_request.length > 0)
	{
		credentials->oauth2.endpoint_id = *row_uuid(endpoint, ENDPOINT_ID);
		credentials->oauth2.generation = row_int(endpoint, ENDPOINT_GENERATION);
		read_token_request(&credentials->oauth2, keep(&next, token_request));
	}
	return credentials;
}

void
credentials_start(Credentials *credentials, HttpExchange *exchange)
{
	if (credentials != NULL && credentials->oauth2.token_url != NULL)
		oauth2_start(exchange, &credentials->oauth2);
	else
		http_start(exchange);
}

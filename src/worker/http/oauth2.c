/*
 * oauth2.c
 *		Requests that carry a token from the client-credentials grant.
 *
 * An endpoint has one token, and at most one request for a new one.  Its other
 * requests wait in a list meanwhile, and share that request's fate.  Tokens
 * stay in this process's memory.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "limits/outcome.h"
#include "worker/http/failure.h"
#include "worker/http/oauth2.h"
#include "worker/http/token_answer.h"

#define UNAUTHORIZED 401
#define SWEEP_INTERVAL_US (60 * USECS_PER_SEC)

typedef struct Token
{
	pg_uuid_t endpoint_id;
	int generation;
	char *header; /* NULL while there is no token */
	Instant renew_at;

	/* While any wait, fetch is under way, on the memory of the first. */
	dlist_head waiting;
	HttpExchange fetch;
	const OAuth2Client *fetch_client;
	struct curl_slist fetch_headers[2];
} Token;

static HTAB *tokens;

static void authorize(HttpExchange *exchange);

static void
discard(char **text)
{
	if (*text != NULL)
		pfree(*text);
	*text = NULL;
}

static void
forget_expired_tokens(void)
{
	static Instant sweep_at;
	Instant now = clock_now();
	HASH_SEQ_STATUS scan;
	Token *token;

	if (now < sweep_at)
		return;
	sweep_at = now + SWEEP_INTERVAL_US;
	hash_seq_init(&scan, tokens);
	while ((token = hash_seq_search(&scan)) != NULL)
	{
		if (now >= token->renew_at && dlist_is_empty(&token->waiting))
		{
			discard(&token->header);
			hash_search(tokens, &token->endpoint_id, HASH_REMOVE, NULL);
		}
	}
}

static Token *
token_of(const OAuth2Client *client)
{
	bool found;
	Token *token = hash_search(tokens, &client->endpoint_id, HASH_ENTER, &found);

	if (!found)
	{
		*token = (Token){.endpoint_id = client->endpoint_id};
		dlist_init(&token->waiting);
	}
	return token;
}

/* The exchange gets a copy, since the token may be replaced before libcurl reads it. */
static void
send_with(HttpExchange *exchange, const Token *token)
{
	OAuth2Client *client = exchange->owner;

	client->bearer.data = MemoryContextStrdup(TopMemoryContext, token->header);
	http_start(exchange);
}

/* Of the server's answer only the code of its error is shown: the rest may repeat what we sent. */
static void
take_answer(Token *token, char problem[CURL_ERROR_SIZE])
{
	const HttpExchange *fetch = &token->fetch;
	TokenAnswer answer;

	token_answer_parse(fetch->response != NULL ? (Span){fetch->response, fetch->response_length} : span_of(""),
					   &answer);
	if (fetch->status == NO_ANSWER)
		strlcpy(problem, fetch->error, CURL_ERROR_SIZE);
	else if (answer.error[0] != '\0' && answer.access_token[0] == '\0')
		snprintf(problem, CURL_ERROR_SIZE, "the token server answered HTTP %d (%s)", fetch->status, answer.error);
	else if (!outcome_is_success(fetch->status))
		snprintf(problem, CURL_ERROR_SIZE, "the token server answered HTTP %d", fetch->status);
	else if (answer.access_token[0] == '\0')
		snprintf(problem, CURL_ERROR_SIZE, "the answer is not JSON of up to %d bytes with an access_token of up to %d",
				 MAX_TOKEN_ANSWER_BYTES, MAX_TOKEN_BYTES);
	else
	{
		const char *token_header = token->fetch_client->token_header;
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		token->header = token_header != NULL ? psprintf("%s: %s", token_header, answer.access_token) :
											   psprintf("Authorization: Bearer %s", answer.access_token);
		token->renew_at = clock_now() + answer.usable_us;
		MemoryContextSwitchTo(caller);
	}
}

static bool
after_fetch(HttpExchange *fetch)
{
	Token *token = fetch->owner;
	dlist_head outdated = DLIST_STATIC_INIT(outdated);
	char problem[CURL_ERROR_SIZE] = "";

	/* A receiver with an authority of its own may well get its tokens from a public service. */
	if (fetch->request.tls.authority.length > 0 && strcmp(fetch->cause, CAUSE_CERTIFICATE_REJECTED) == 0)
	{
		fetch->request.tls.authority.length = 0;
		http_start(fetch);
		return false;
	}

	take_answer(token, problem);
	while (!dlist_is_empty(&token->waiting))
	{
		HttpExchange *exchange = http_pop_exchange(&token->waiting);

		if (((OAuth2Client *) exchange->owner)->generation != token->generation)
			dlist_push_tail(&outdated, &exchange->node);
		else if (token->header != NULL)
			send_with(exchange, token);
		else
			http_fail(exchange, "OAuth2 token failed", problem);
	}
	failure_clear(fetch);

	/* The endpoint was changed while these waited. */
	while (!dlist_is_empty(&outdated))
		authorize(http_pop_exchange(&outdated));
	return false;
}

static void
start_fetch(Token *token, const HttpExchange *exchange)
{
	const OAuth2Client *client = exchange->owner;

	discard(&token->header);
	token->generation = client->generation;
	token->fetch_client = client;
	token->fetch_headers[0] = (struct curl_slist){client->login, &token->fetch_headers[1]};
	token->fetch_headers[1] = (struct curl_slist){(char *) "Accept: application/json", NULL};
	token->fetch = (HttpExchange){.request = {.url = client->token_url,
											  .headers = &token->fetch_headers[client->login != NULL ? 0 : 1],
											  .body = client->form,
											  .timeout_ms = exchange->request.timeout_ms,
											  .response_limit = MAX_TOKEN_ANSWER_BYTES + 1,
											  .tls = exchange->request.tls,
											  .is_own = exchange->request.is_own},
								  .line = exchange->line,
								  .on_end = after_fetch,
								  .owner = token};
	http_start(&token->fetch);
}

static void
authorize(HttpExchange *exchange)
{
	const OAuth2Client *client = exchange->owner;
	Token *token = token_of(client);

	if (token->header != NULL && token->generation == client->generation && clock_now() < token->renew_at)
	{
		send_with(exchange, token);
		return;
	}
	if (dlist_is_empty(&token->waiting))
		start_fetch(token, exchange);
	dlist_push_tail(&token->waiting, &exchange->node);
}

/* Many requests can be refused the same token.  Only the first of them drops it. */
static bool
after_request(HttpExchange *exchange)
{
	OAuth2Client *client = exchange->owner;
	Token *token = exchange->status == UNAUTHORIZED && !client->repeated ? token_of(client) : NULL;

	if (token != NULL && token->header != NULL && strcmp(token->header, client->bearer.data) == 0)
		discard(&token->header);
	discard(&client->bearer.data);
	if (token == NULL)
		return true;
	client->repeated = true;
	authorize(exchange);
	return false;
}

void
oauth2_start(HttpExchange *exchange, OAuth2Client *client)
{
	if (tokens == NULL)
		tokens = hash_create("vector tokens", 64, &(HASHCTL){.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(Token)},
							 HASH_ELEM | HASH_BLOBS);
	forget_expired_tokens();

	client->bearer.next = exchange->request.headers;
	exchange->request.headers = &client->bearer;
	exchange->on_end = after_request;
	exchange->owner = client;
	authorize(exchange);
}

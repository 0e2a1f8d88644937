/*
 * pool.c
 *		libcurl's multi handles, which hold the connections.
 *
 * There is usually one.  But it remembers the trusted authorities, and the
 * connections that they vouched for, and cannot be made to
 * forget.  So when a reload finds them changed, a new pool takes all new
 * requests, and the old one is closed after its last.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "settings.h"
#include "worker/http/pool.h"
#include "worker/http/trust.h"

/* The library that is loaded can be newer than its headers were.  An older one ignores these. */
#if !CURL_AT_LEAST_VERSION(8, 20, 0)
#define CURLMOPT_RESOLVE_THREADS_MAX ((CURLMoption) (CURLOPTTYPE_LONG + 20))
#define CURLMOPT_QUICK_EXIT ((CURLMoption) (CURLOPTTYPE_LONG + 21))
#endif

/* A lookup takes two threads, which stay when its request has timed out.  They are started only on demand. */
#define MAX_RESOLVER_THREADS 65536L

typedef struct Pool
{
	dlist_node node;
	uint32 number;
	CURLM *multi;
	Instant deadline;
	int running;
	slist_head spare; /* transfers */

	/* What its connections were made under. */
	uint64 trust;
	bool http2;
} Pool;

static dlist_head pools = DLIST_STATIC_INIT(pools);
static Pool *newest;

static void
report_out_of_memory(void)
{
	ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not set up libcurl"));
}

static int
watch_socket(CURL *easy, curl_socket_t socket, int what, void *pool, void *watched)
{
	poller_watch(socket, what, ((Pool *) pool)->number);
	return 0;
}

static int
set_timer(CURLM *multi, long timeout_ms, void *pool)
{
	((Pool *) pool)->deadline = timeout_ms < 0 ? NEVER : clock_after_ms(clock_now(), timeout_ms);
	return 0;
}

static Pool *
open_pool(uint64 trust)
{
	static uint32 opened;
	Pool *pool = MemoryContextAlloc(TopMemoryContext, sizeof(Pool));

	*pool = (Pool){
		.number = ++opened, .multi = curl_multi_init(), .deadline = NEVER, .trust = trust, .http2 = settings.http2};
	if (pool->multi == NULL)
		report_out_of_memory();
	curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
	curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
	curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);

	/* Requests that share an HTTP/2 connection would share its fate. */
	curl_multi_setopt(pool->multi, CURLMOPT_PIPELINING, (long) CURLPIPE_NOTHING);

	/* A name that stalls must not keep others waiting for a thread, nor us when we close the pool. */
	curl_multi_setopt(pool->multi, CURLMOPT_RESOLVE_THREADS_MAX, MAX_RESOLVER_THREADS);
	curl_multi_setopt(pool->multi, CURLMOPT_QUICK_EXIT, 1L);
	dlist_push_head(&pools, &pool->node);
	return pool;
}

static void
close_if_done(Pool *pool)
{
	if (pool == newest || pool->running > 0)
		return;
	while (!slist_is_empty(&pool->spare))
		transfer_destroy(slist_container(Transfer, node, slist_pop_head_node(&pool->spare)));
	curl_multi_cleanup(pool->multi);
	dlist_delete(&pool->node);
	pfree(pool);
}

void
pools_configure(int capacity)
{
	uint64 trust = trust_version();
	Pool *old = newest;

	if (old == NULL || old->trust != trust || old->http2 != settings.http2)
		newest = open_pool(trust);
	if (old != NULL)
		close_if_done(old);

	/* Both count the connections in use too.  As many again may be idle, so no request ever waits for one. */
	curl_multi_setopt(newest->multi, CURLMOPT_MAXCONNECTS, 2L * capacity);
	curl_multi_setopt(newest->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, 2L * capacity);
	transfers_reconfigure();
}

static Transfer *
take_transfer(Pool *pool)
{
	return slist_is_empty(&pool->spare) ? transfer_create(pool, pool->number) :
										  slist_container(Transfer, node, slist_pop_head_node(&pool->spare));
}

static void
add_transfer(Transfer *transfer)
{
	if (curl_multi_add_handle(transfer->pool->multi, transfer->easy) != CURLM_OK)
		report_out_of_memory();
}

void
pools_start(HttpExchange *exchange)
{
	Transfer *transfer = take_transfer(newest);

	if (transfer == NULL || !transfer_prepare(transfer, exchange))
		report_out_of_memory();
	add_transfer(transfer);
	newest->running++;
}

static void
act(Pool *pool, curl_socket_t socket, int readiness)
{
	int running;
	CURLMcode code = curl_multi_socket_action(pool->multi, socket, readiness, &running);

	if (code != CURLM_OK)
		ereport(ERROR, errmsg("libcurl failed: %s", curl_multi_strerror(code)));
}

void
pools_serve(const ReadySocket *ready)
{
	dlist_iter each;

	dlist_foreach(each, &pools)
	{
		Pool *pool = dlist_container(Pool, node, each.cur);

		if (pool->number == ready->pool)
			act(pool, ready->socket, ready->readiness);
	}
}

void
pools_run_timers(void)
{
	dlist_iter each;

	dlist_foreach(each, &pools)
	{
		Pool *pool = dlist_container(Pool, node, each.cur);

		if (clock_now() >= pool->deadline)
		{
			pool->deadline = NEVER;
			act(pool, CURL_SOCKET_TIMEOUT, 0);
		}
	}
}

Instant
pools_deadline(void)
{
	Instant deadline = NEVER;
	dlist_iter each;

	dlist_foreach(each, &pools)
		deadline = Min(deadline, dlist_container(Pool, node, each.cur)->deadline);
	return deadline;
}

/* Returns NULL if the request goes out again. */
static HttpExchange *
end_transfer(Pool *pool, const CURLMsg *message)
{
	CURLcode code = message->data.result;
	Transfer *transfer;
	HttpExchange *exchange;

	curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
	curl_multi_remove_handle(pool->multi, transfer->easy);
	if (transfer_prepare_repeat(transfer, code))
	{
		add_transfer(transfer);
		return NULL;
	}

	exchange = transfer->exchange;
	transfer_end(transfer, code);
	slist_push_head(&pool->spare, &transfer->node);
	pool->running--;
	close_if_done(pool);
	return exchange;
}

HttpExchange *
pools_next_ended(void)
{
	dlist_iter each;

	dlist_foreach(each, &pools)
	{
		Pool *pool = dlist_container(Pool, node, each.cur);
		const CURLMsg *message;
		int remaining;

		while ((message = curl_multi_info_read(pool->multi, &remaining)) != NULL)
		{
			HttpExchange *exchange = end_transfer(pool, message);

			if (exchange != NULL)
				return exchange;
		}
	}
	return NULL;
}

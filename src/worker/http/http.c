/*
 * http.c
 *		Many HTTP requests at once, without blocking.
 *
 * A TLS handshake takes a hundred times the CPU of a request on a kept
 * connection.  So new connections get only a slice of each round, and a
 * thousand of them do not delay an endpoint that has one already.  Tenants
 * take turns at opening them.  While a request waits for its turn, it takes any
 * connection to its server that falls free, so a busy worker opens fewer.
 */
#include "postgres.h"

#include <malloc.h>
#include <signal.h>

#include "common/hashfn.h"
#include "common/pg_prng.h"

#include "settings.h"
#include "worker/http/descriptors.h"
#include "worker/http/failure.h"
#include "worker/http/http.h"
#include "worker/http/pool.h"
#include "worker/http/resume.h"

#define CONNECTING_SLICE_US 3000

/* More than the steps of a handshake, so that begun ones do not pile up; but they cannot keep new ones out either. */
#define ROUNDS_FOR_A_START 4

/*
 * A start is cheap.  But libcurl sets a timer for each, and moves on all the
 * handshakes whose timers have run out in one call, which no slice can cut short.
 */
#define STARTS_PER_ROUND 4

#define LINES (PG_UINT8_MAX + 1)

/* How far down a line to look for a request that can take over a connection. */
#define HAND_OVER_REACH 128

#define FEW_CONNECTIONS 256
#define RECENT_CONNECTIONS 4096

/* Exchanges that need a new connection, by their tenant.  Their timeouts have not begun. */
static dlist_head unconnected[LINES];
static int unconnected_count;

/* Exchanges by their origin: those that libcurl has, and the unconnected. */
static uint16 running_by_origin[PG_UINT16_MAX + 1];
static uint16 waiting_by_origin[PG_UINT16_MAX + 1];

/* Those of http_fail(). */
static dlist_head failed = DLIST_STATIC_INIT(failed);

void
http_init(void)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !resume_init())
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not initialize libcurl"));
	poller_init();

#ifdef M_TRIM_THRESHOLD
	/* libcurl frees its buffers after each request, and glibc would hand them to the kernel and fetch them back. */
	mallopt(M_TRIM_THRESHOLD, 8 * 1024 * 1024);
#endif
}

int
http_configure(void)
{
	int capacity = descriptors_reserve(settings.concurrency);

	pools_configure(capacity);
	return capacity;
}

static void
start(HttpExchange *exchange)
{
	pools_start(exchange);
	running_by_origin[exchange->origin]++;
}

static bool
has_free_connection(uint16 origin)
{
	return poller_kept(origin) > running_by_origin[origin];
}

static HttpExchange *
leave_line(dlist_node *node)
{
	HttpExchange *exchange = dlist_container(HttpExchange, node, node);

	dlist_delete(node);
	unconnected_count--;
	waiting_by_origin[exchange->origin]--;
	return exchange;
}

void
http_start(HttpExchange *exchange)
{
	failure_clear(exchange);
	exchange->closes = false;
	exchange->origin = transfer_origin(exchange->request.url);
	if (unconnected_count == 0 ? poller_kept(exchange->origin) > 0 : has_free_connection(exchange->origin))
	{
		start(exchange);
		return;
	}
	dlist_push_tail(&unconnected[exchange->line], &exchange->node);
	unconnected_count++;
	waiting_by_origin[exchange->origin]++;
}

void
http_fail(HttpExchange *exchange, const char *cause, const char *detail)
{
	failure_set(exchange, cause, detail);
	dlist_push_tail(&failed, &exchange->node);
}

/* Returns the number of other sockets, which it moves to the front. */
static int
serve_kept(ReadySocket *ready, int count)
{
	int others = 0;

	for (int i = 0; i < count; i++)
	{
		if (ready[i].kept)
			pools_serve(&ready[i]);
		else
			ready[others++] = ready[i];
	}
	pools_run_timers();
	return others;
}

/*
 * libcurl walks all its connections to drop the oldest, and again for each dead
 * one.  So once there are many, we keep only those to a server that has come up
 * before, not long ago, or that another request waits for.
 */
static void
start_unconnected(HttpExchange *exchange)
{
	static uint32 count = RECENT_CONNECTIONS;
	static uint32 last_by_origin[PG_UINT16_MAX + 1];
	uint32 *last = &last_by_origin[exchange->origin];

	exchange->closes = ++count - *last > RECENT_CONNECTIONS && poller_open_connections() >= FEW_CONNECTIONS &&
					   waiting_by_origin[exchange->origin] == 0;
	*last = count;
	start(exchange);
}

static HttpExchange *
next_unconnected(void)
{
	static int line;

	do
		line = (line + 1) % LINES;
	while (dlist_is_empty(&unconnected[line]));
	return leave_line(dlist_head_node(&unconnected[line]));
}

static int
compare_turns(const void *a, const void *b)
{
	uint32 left = ((const ReadySocket *) a)->turn;
	uint32 right = ((const ReadySocket *) b)->turn;

	return (left > right) - (left < right);
}

/* One socket of each line, then a second of each, and so on.  Chance lets none starve the others. */
static void
sort_by_turn(ReadySocket *ready, int count)
{
	uint16 taken[LINES] = {0};
	uint32 chance = pg_prng_uint32(&pg_global_prng_state);

	for (int i = 0; i < count; i++)
	{
		ReadySocket *next = &ready[(chance + (uint64) i) % count];

		next->turn = (uint32) taken[next->line]++ << 16 | murmurhash32(chance + next->line) >> 16;
	}
	qsort(ready, count, sizeof(ReadySocket), compare_turns);
}

/* Sockets that are left out are reported again. */
static void
serve_new(ReadySocket *ready, int count)
{
	static int rounds_since_start;
	Instant until = clock_now() + CONNECTING_SLICE_US;

	sort_by_turn(ready, count);
	for (int i = 0; i < count && (i == 0 || clock_now() < until); i++)
		pools_serve(&ready[i]);
	if (unconnected_count == 0 || (clock_now() >= until && ++rounds_since_start <= ROUNDS_FOR_A_START))
		return;
	rounds_since_start = 0;
	for (int i = 0; i < STARTS_PER_ROUND && unconnected_count > 0 && (i == 0 || clock_now() < until); i++)
	{
		start_unconnected(next_unconnected());
		pools_run_timers();
	}
}

void
http_advance(void)
{
	ReadySocket ready[POLLER_BATCH];
	int count = poller_take_ready(ready);
	sigset_t all_signals;
	sigset_t old_signals;

	if (count == 0 && clock_now() < http_deadline())
		return;

	/* Resolver threads inherit the mask, and PostgreSQL's handlers must run in this thread only. */
	sigfillset(&all_signals);
	sigprocmask(SIG_BLOCK, &all_signals, &old_signals);
	PG_TRY();
	{
		serve_new(ready, serve_kept(ready, count));
	}
	PG_FINALLY();
	{
		sigprocmask(SIG_SETMASK, &old_signals, NULL);
	}
	PG_END_TRY();
}

static void
hand_over_connection(const HttpExchange *ended)
{
	int reach = HAND_OVER_REACH;
	dlist_iter each;

	if (waiting_by_origin[ended->origin] == 0 || !has_free_connection(ended->origin))
		return;
	dlist_foreach(each, &unconnected[ended->line])
	{
		if (dlist_container(HttpExchange, node, each.cur)->origin == ended->origin)
		{
			start(leave_line(each.cur));
			return;
		}
		if (--reach == 0)
			return;
	}
}

static HttpExchange *
next_ended(void)
{
	HttpExchange *exchange = pools_next_ended();

	if (exchange != NULL)
	{
		running_by_origin[exchange->origin]--;
		hand_over_connection(exchange);
	}
	return exchange;
}

HttpExchange *
http_next_finished(void)
{
	for (;;)
	{
		HttpExchange *exchange = dlist_is_empty(&failed) ? next_ended() : http_pop_exchange(&failed);

		if (exchange == NULL || exchange->on_end == NULL || exchange->on_end(exchange))
			return exchange;
	}
}

Instant
http_deadline(void)
{
	return unconnected_count == 0 && dlist_is_empty(&failed) ? pools_deadline() : AT_ONCE;
}

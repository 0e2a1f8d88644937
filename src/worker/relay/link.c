/*
 * link.c
 *		Connections to applications' databases, on which nothing blocks.
 *
 * libpq's non-blocking way to connect still blocks to look up a name, and never
 * gives up on one host to try the next.  So connecting is done in a thread, as
 * libcurl does its look-ups.  The thread has every signal blocked and calls
 * nothing of the server's.  Queries run in the worker itself.
 */
#include "postgres.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "storage/ipc.h"

#include "worker/relay/connection.h"
#include "worker/relay/link.h"

/* One attempt to connect.  The thread and the link share it, and whichever lets go last frees it. */
typedef struct Dial
{
	atomic_int holders;
	PGconn *connection;
	char authorities[MAXPGPATH]; /* libpq ignores an empty setting */
	char string[FLEXIBLE_ARRAY_MEMBER];
} Dial;

static int epoll_fd;
static int dial_ended_fd;
static atomic_int threads;

/* exit() would have OpenSSL free what a thread may be using.  The server's own clean-up is done by now. */
static void
exit_under_threads(int code, Datum unused)
{
	if (atomic_load(&threads) > 0)
		_exit(code);
}

/* Edge-triggered, or a socket that is idle and writable would wake the worker without end. */
static void
watch(int descriptor, uint32 events)
{
	struct epoll_event event = {.events = events | EPOLLET};

	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, descriptor, &event) != 0)
		ereport(ERROR, errmsg("could not watch a relay's socket: %m"));
}

void
links_init(void)
{
	if ((epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 || (dial_ended_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		ereport(ERROR, errmsg("could not create a descriptor for the relays: %m"));
	watch(dial_ended_fd, EPOLLIN);
	on_proc_exit(exit_under_threads, 0);
}

pgsocket
links_descriptor(void)
{
	return epoll_fd;
}

void
links_take_events(void)
{
	struct epoll_event events[64];

	while (epoll_wait(epoll_fd, events, lengthof(events), 0) == lengthof(events))
		continue;
}

static void
release_dial(Dial *dial)
{
	if (atomic_fetch_sub(&dial->holders, 1) > 1)
		return;
	PQfinish(dial->connection);
	free(dial);
}

/* The user's string overrides the settings before it, and those after it override the string. */
static void *
dial_in_thread(void *argument)
{
	Dial *dial = argument;
	const char *const settings[][2] = {{"connect_timeout", "10"},
									   {"target_session_attrs", "read-write"},
									   {"fallback_application_name", "vector relay"},
									   {"dbname", dial->string},
									   {"sslrootcert", dial->authorities},
									   {"client_encoding", "UTF8"}};
	const char *names[lengthof(settings) + 1] = {0};
	const char *values[lengthof(settings) + 1] = {0};

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		names[i] = settings[i][0];
		values[i] = settings[i][1];
	}
	dial->connection = PQconnectdbParams(names, values, true);
	release_dial(dial);
	eventfd_write(dial_ended_fd, 1);
	atomic_fetch_sub(&threads, 1);
	return NULL;
}

void
link_connect(Link *link, const char *connection)
{
	const char *authorities = connection_default_authorities(connection);
	size_t size = strlen(connection) + 1;
	sigset_t all_signals;
	sigset_t old_signals;
	pthread_t thread;

	if ((link->dial = malloc(offsetof(Dial, string) + size)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	memcpy(link->dial->string, connection, size);
	strlcpy(link->dial->authorities, authorities != NULL ? authorities : "", MAXPGPATH);
	link->dial->connection = NULL;
	atomic_init(&link->dial->holders, 2);
	atomic_fetch_add(&threads, 1);

	sigfillset(&all_signals);
	pthread_sigmask(SIG_BLOCK, &all_signals, &old_signals);
	errno = pthread_create(&thread, NULL, dial_in_thread, link->dial);
	pthread_sigmask(SIG_SETMASK, &old_signals, NULL);
	if (errno != 0)
		ereport(ERROR, errmsg("could not start a thread for a relay: %m"));
	pthread_detach(thread);
}

static void
ignore_notice(void *unused, const char *message)
{
}

static LinkProgress
advance_dial(Link *link)
{
	if (atomic_load(&link->dial->holders) > 1)
		return LINK_WAITING;

	link->connection = link->dial->connection;
	free(link->dial);
	link->dial = NULL;
	if (PQstatus(link->connection) != CONNECTION_OK || PQsetnonblocking(link->connection, true) != 0)
		return LINK_FAILED;

	PQsetNoticeProcessor(link->connection, ignore_notice, NULL);
	watch(PQsocket(link->connection), EPOLLIN | EPOLLOUT);
	return LINK_DONE;
}

/* If it cannot be sent, link_advance() finds no result. */
void
link_query(Link *link, const char *query, int count, const char *const *parameters)
{
	PQclear(link->result);
	link->result = NULL;
	PQsendQueryParams(link->connection, query, count, NULL, parameters, NULL, NULL, 0);
}

static bool
is_readable(int socket)
{
	struct pollfd wanted = {.fd = socket, .events = POLLIN};

	return poll(&wanted, 1, 0) > 0;
}

bool
link_lacks_function(const Link *link)
{
	const char *state = PQresultErrorField(link->result, PG_DIAG_SQLSTATE);

	return state != NULL && strcmp(state, unpack_sql_state(ERRCODE_UNDEFINED_FUNCTION)) == 0;
}

/* Done only once the other server is ready again, and so has committed. */
static LinkProgress
advance_query(Link *link)
{
	PGconn *connection = link->connection;
	bool moved = is_readable(PQsocket(connection));

	if (PQflush(connection) < 0 || !PQconsumeInput(connection))
		return LINK_FAILED;
	while (!PQisBusy(connection))
	{
		PGresult *result = PQgetResult(connection);

		if (result == NULL)
			return PQresultStatus(link->result) == PGRES_TUPLES_OK ? LINK_DONE : LINK_FAILED;
		PQclear(link->result);
		link->result = result;
		if (PQresultStatus(result) != PGRES_TUPLES_OK && !link_lacks_function(link))
			return LINK_FAILED;
	}
	return moved ? LINK_MOVING : LINK_WAITING;
}

LinkProgress
link_advance(Link *link)
{
	return link->dial != NULL ? advance_dial(link) : advance_query(link);
}

const char *
link_error(const Link *link)
{
	const char *message = PQresultErrorField(link->result, PG_DIAG_MESSAGE_PRIMARY);
	const char *advice = connection_advice(PQerrorMessage(link->connection));

	if (message != NULL)
		return message;
	return advice != NULL ? psprintf("%s%s", PQerrorMessage(link->connection), advice) :
							PQerrorMessage(link->connection);
}

void
link_close(Link *link)
{
	if (link->dial != NULL)
		release_dial(link->dial);
	PQclear(link->result);
	PQfinish(link->connection);
	*link = (Link){0};
}

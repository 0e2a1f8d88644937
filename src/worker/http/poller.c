/*
 * poller.c
 *		Watching libcurl's sockets.
 *
 * A WaitEventSet cannot drop a socket, so they sit in an epoll descriptor of
 * our own, and the worker waits on that.
 *
 * libcurl asks to stop watching a connection after each request, and to start
 * again with the next.  To save those two system calls it stays registered, and
 * is dropped only if it reports an event while idle.  That needs word of its
 * closing, which the resolver's sockets do not give; they are dropped at once.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "worker/http/poller.h"

typedef struct Connection
{
	bool open;
	bool idle;
	bool kept;	  /* it has been idle, and the server has not hung up since */
	uint8 events; /* what is registered */
	uint8 line;
	uint16 origin;
} Connection;

static int epoll_fd;
static Connection connections[65536];
static int highest_socket;
static int open_connections;
static uint16 kept_by_origin[PG_UINT16_MAX + 1];

void
poller_init(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		ereport(ERROR, errmsg("could not create an epoll descriptor: %m"));
}

pgsocket
poller_descriptor(void)
{
	return epoll_fd;
}

static Connection *
connection_of(int socket)
{
	return (size_t) socket < lengthof(connections) && connections[socket].open ? &connections[socket] : NULL;
}

static void
set_kept(Connection *connection, bool kept)
{
	kept_by_origin[connection->origin] += kept - connection->kept;
	connection->kept = kept;
}

void
poller_opened(int socket, uint16 origin, uint8 line)
{
	if ((size_t) socket >= lengthof(connections))
		return;
	connections[socket] = (Connection){.open = true, .line = line, .origin = origin};
	open_connections++;
	highest_socket = Max(highest_socket, socket);
}

/* A socket that cannot be watched costs its request a timeout, where an error would end them all. */
static void
set_events(int socket, uint8 events, uint32 pool)
{
	struct epoll_event event = {.events = events, .data.u64 = (uint64) pool << 32 | (uint32) socket};
	Connection *connection = connection_of(socket);

	if (connection != NULL && connection->events == events)
		return;
	if (events == 0)
		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, socket, NULL);
	else if (epoll_ctl(epoll_fd, EPOLL_CTL_MOD, socket, &event) != 0 &&
			 epoll_ctl(epoll_fd, EPOLL_CTL_ADD, socket, &event) != 0)
		return;
	if (connection != NULL)
		connection->events = events;
}

void
poller_closing(int socket)
{
	Connection *connection = connection_of(socket);

	set_events(socket, 0, 0);
	if (connection == NULL)
		return;
	set_kept(connection, false);
	connection->open = false;
	open_connections--;
}

void
poller_watch(int socket, int what, uint32 pool)
{
	Connection *connection = connection_of(socket);

	if (connection != NULL)
		connection->idle = what == CURL_POLL_REMOVE;
	if (connection == NULL || !connection->idle)
		set_events(socket, (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), pool);
	else
		set_kept(connection, true);
}

int
poller_open_connections(void)
{
	return open_connections;
}

int
poller_kept(uint16 origin)
{
	return kept_by_origin[origin];
}

/* libcurl has no call for this, but finds such a connection dead before it would use it. */
void
poller_break_idle(uint16 origin)
{
	for (int socket = 0; socket <= highest_socket; socket++)
	{
		const Connection *connection = connection_of(socket);

		if (connection != NULL && connection->idle && connection->origin == origin)
			shutdown(socket, SHUT_RDWR);
	}
}

int
poller_take_ready(ReadySocket ready[POLLER_BATCH])
{
	struct epoll_event events[POLLER_BATCH];
	int reported = epoll_wait(epoll_fd, events, POLLER_BATCH, 0);
	int count = 0;

	for (int i = 0; i < reported; i++)
	{
		int socket = (int) (uint32) events[i].data.u64;
		Connection *connection = connection_of(socket);

		/* An error or hang-up alone gives no readiness, which has libcurl find out for itself. */
		int readiness =
			(events[i].events & EPOLLIN ? CURL_CSELECT_IN : 0) | (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0);

		if (connection != NULL && connection->idle)
		{
			set_events(socket, 0, 0);
			set_kept(connection, false);
		}
		else
			ready[count++] =
				(ReadySocket){socket, readiness, events[i].data.u64 >> 32, connection != NULL && connection->kept,
							  connection != NULL ? connection->line : 0};
	}
	return count;
}

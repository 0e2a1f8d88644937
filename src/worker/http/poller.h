/*
 * poller.h
 *		Watching libcurl's sockets.  Only poller_init() can raise an error.
 */
#ifndef VECTOR_POLLER_H
#define VECTOR_POLLER_H

#define POLLER_BATCH 1024

typedef struct ReadySocket
{
	int socket;
	int readiness; /* CURL_CSELECT_* */
	uint32 pool;
	bool kept;	 /* a connection that has served a request before */
	uint8 line;	 /* its tenant's: see HttpExchange */
	uint32 turn; /* for the caller's use */
} ReadySocket;

extern void poller_init(void);

/* Readable when poller_take_ready() may have something. */
extern pgsocket poller_descriptor(void);

/* For the sockets of connections.  It is cheaper to watch those that it knows to be open. */
extern void poller_opened(int socket, uint16 origin, uint8 line);
extern void poller_closing(int socket);

/* what is CURL_POLL_*. */
extern void poller_watch(int socket, int what, uint32 pool);

extern int poller_open_connections(void);

/* An origin is a hash, so these may take one for another.  That costs only time. */
extern int poller_kept(uint16 origin);
extern void poller_break_idle(uint16 origin);

/* Does not wait. */
extern int poller_take_ready(ReadySocket ready[POLLER_BATCH]);

#endif

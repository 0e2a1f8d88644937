/*
 * link.h
 *		Connections to applications' databases, on which nothing blocks.
 */
#ifndef VECTOR_LINK_H
#define VECTOR_LINK_H

#include "libpq-fe.h"

typedef enum LinkProgress
{
	LINK_WAITING, /* nothing has happened */
	LINK_MOVING,  /* bytes came, and more may be there */
	LINK_DONE,
	LINK_FAILED
} LinkProgress;

/* All zero is a closed link. */
typedef struct Link
{
	struct Dial *dial; /* while it connects */
	PGconn *connection;
	PGresult *result; /* of the last query */
} Link;

extern void links_init(void);

/* Readable when link_advance() may have news for some link. */
extern pgsocket links_descriptor(void);

/* Make it unreadable again.  Then advance every link, for as long as it is moving. */
extern void links_take_events(void);

/* Each of these begins something that link_advance() finishes. */
extern void link_connect(Link *link, const char *connection);
extern void link_query(Link *link, const char *query, int count, const char *const *parameters);

extern LinkProgress link_advance(Link *link);

/* Why it failed, in UTF-8 as far as the other server is concerned.  Valid until the link is closed. */
extern const char *link_error(const Link *link);

/* Whether the query failed for want of a function.  After this failure alone the link can still be used. */
extern bool link_lacks_function(const Link *link);

extern void link_close(Link *link);

#endif

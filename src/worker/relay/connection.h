/*
 * connection.h
 *		A relay's connection string.
 */
#ifndef VECTOR_CONNECTION_H
#define VECTOR_CONNECTION_H

/* The authorities for a connection that verifies its server and names none of its own, or else NULL. */
extern const char *connection_default_authorities(const char *connection);

/* What to do about libpq's error from a connection that could not verify its server, or else NULL. */
extern const char *connection_advice(const char *error);

#endif

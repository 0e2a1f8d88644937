/*
 * resume.h
 *		Resuming TLS sessions, which spares a new connection the chain of certificates.
 */
#ifndef VECTOR_RESUME_H
#define VECTOR_RESUME_H

#include <openssl/ssl.h>

#include "worker/http/handle.h"

/* False if memory ran out. */
extern bool resume_init(void);

/* Have the connection that is made from this context offer a session, and keep those that it gets. */
extern void resume_attach(Transfer *transfer, SSL_CTX *context, bool to_proxy);

/* Forget what a failed request has offered.  False if it offered nothing, or got past its handshakes. */
extern bool resume_withdraw(const Transfer *transfer);

#endif

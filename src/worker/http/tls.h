/*
 * tls.h
 *		An endpoint's own certificates, and a bound on what its server may send.
 */
#ifndef VECTOR_TLS_H
#define VECTOR_TLS_H

#include "worker/http/handle.h"

extern void tls_configure(Transfer *transfer);

/* Apply the request's own certificate, key and authority.  False if libcurl refuses them. */
extern bool tls_identify(Transfer *transfer);

/* Call when the request is about to be sent on its connection. */
extern void tls_renew_allowance(const Transfer *transfer);

#endif

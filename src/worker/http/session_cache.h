/*
 * session_cache.h
 *		The TLS sessions that a worker can resume.  Nothing here raises an error.
 */
#ifndef VECTOR_SESSION_CACHE_H
#define VECTOR_SESSION_CACHE_H

#include <openssl/sha.h>
#include <openssl/ssl.h>

#include "base/clock.h"

/* A digest of everything that a session is good for. */
typedef struct SessionKey
{
	uint8 bytes[SHA256_DIGEST_LENGTH];
} SessionKey;

/* Keep a copy until that time, in place of any other under the key. */
extern void session_cache_put(const SessionKey *key, const SSL_SESSION *session, Instant until);

/* A copy for the caller to free, and the time that it was put with.  Or NULL. */
extern SSL_SESSION *session_cache_get(const SessionKey *key, Instant *until);

extern void session_cache_forget(const SessionKey *key);

#endif

/*
 * session_cache.h
 *		The TLS sessions that a worker can resume.  Nothing here raises an error.
 */
#ifndef VECTOR_SESSION_CACHE_H
#define VECTOR_SESSION_CACHE_H

#include <openssl/sha.h>

#include "base/text.h"

/* A session takes about 2 kB, most of which is the server's certificate. */
#define SESSION_CACHE_BYTES ((size_t) 24 * 1024 * 1024)
#define MAX_SESSION_BYTES 16384

/* A digest of everything that a session is good for. */
typedef struct SessionKey
{
	uint8 bytes[SHA256_DIGEST_LENGTH];
} SessionKey;

typedef struct StoredSession
{
	Span bytes;
	int64 until; /* an Instant */
} StoredSession;

/* Keep a copy, in place of any other under the key. */
extern void session_cache_put(const SessionKey *key, StoredSession session);

/* Valid until the cache next changes.  NULL if there is none, or its time is up. */
extern const StoredSession *session_cache_get(const SessionKey *key, int64 now);

extern void session_cache_forget(const SessionKey *key);

#endif

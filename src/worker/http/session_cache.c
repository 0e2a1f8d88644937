/*
 * session_cache.c
 *		The TLS sessions that a worker can resume.
 *
 * They are kept serialized.  That leaves out the chain of certificates, and
 * makes the bound on memory exact whatever a server has sent.  The oldest give
 * way.  All this runs in libcurl's callbacks, hence malloc().
 */
#include "c.h"

#include <openssl/crypto.h>

#include "lib/ilist.h"

#include "worker/http/session_cache.h"

#define BUCKETS 8192

typedef struct Entry
{
	dlist_node in_bucket;
	dlist_node by_age;
	SessionKey key;
	StoredSession session;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Entry;

static dlist_head buckets[BUCKETS];
static dlist_head entries = DLIST_STATIC_INIT(entries);
static size_t used_bytes;

static dlist_head *
bucket_of(const SessionKey *key)
{
	return &buckets[(key->bytes[0] << 8 | key->bytes[1]) % BUCKETS];
}

static Entry *
find(const SessionKey *key)
{
	dlist_iter each;

	dlist_foreach(each, bucket_of(key))
	{
		Entry *entry = dlist_container(Entry, in_bucket, each.cur);

		if (memcmp(&entry->key, key, sizeof(SessionKey)) == 0)
			return entry;
	}
	return NULL;
}

static void
drop(Entry *entry)
{
	dlist_delete(&entry->in_bucket);
	dlist_delete(&entry->by_age);
	used_bytes -= sizeof(Entry) + entry->session.bytes.length;
	OPENSSL_cleanse(entry->bytes, entry->session.bytes.length);
	free(entry);
}

static void
drop_excess(void)
{
	dlist_mutable_iter oldest;

	dlist_foreach_modify(oldest, &entries)
	{
		if (used_bytes <= SESSION_CACHE_BYTES)
			break;
		drop(dlist_container(Entry, by_age, oldest.cur));
	}
}

void
session_cache_forget(const SessionKey *key)
{
	Entry *entry = find(key);

	if (entry != NULL)
		drop(entry);
}

void
session_cache_put(const SessionKey *key, StoredSession session)
{
	size_t length = session.bytes.length;
	Entry *entry;

	session_cache_forget(key);
	if (length > MAX_SESSION_BYTES || (entry = malloc(sizeof(Entry) + length)) == NULL)
		return;
	*entry = (Entry){.key = *key, .session = {{entry->bytes, length}, session.until}};
	memcpy(entry->bytes, session.bytes.start, length);
	dlist_push_head(bucket_of(key), &entry->in_bucket);
	dlist_push_tail(&entries, &entry->by_age);
	used_bytes += sizeof(Entry) + length;
	drop_excess();
}

const StoredSession *
session_cache_get(const SessionKey *key, int64 now)
{
	const Entry *entry = find(key);

	return entry != NULL && now < entry->session.until ? &entry->session : NULL;
}

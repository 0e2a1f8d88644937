/*
 * test_session_cache.c
 *		The cache of TLS sessions is bounded, in bytes and in time.
 */
#include "c.h"

#include "check.h"
#include "worker/http/session_cache.h"

static const char filler[MAX_SESSION_BYTES + 1];

static SessionKey
key_of(int number)
{
	SessionKey key = {0};

	memcpy(key.bytes, &number, sizeof(number));
	return key;
}

static void
put(int number, Span bytes)
{
	SessionKey key = key_of(number);

	session_cache_put(&key, (StoredSession){bytes, 100});
}

static const StoredSession *
get(int number, int64 now)
{
	SessionKey key = key_of(number);

	return session_cache_get(&key, now);
}

static void
test_a_session_lasts_until_it_is_replaced_or_its_time_is_up(void)
{
	put(1, span_of("first"));
	put(1, span_of("second"));
	CHECK(text_equals(get(1, 99)->bytes, span_of("second")) && get(1, 99)->until == 100);
	CHECK(get(1, 100) == NULL && get(2, 0) == NULL);

	put(1, (Span){filler, MAX_SESSION_BYTES + 1});
	CHECK(get(1, 0) == NULL);
}

static void
test_the_oldest_give_way(void)
{
	const int count = 3 * SESSION_CACHE_BYTES / MAX_SESSION_BYTES;
	size_t kept = 0;

	for (int number = 1; number <= count; number++)
	{
		put(number, (Span){filler, MAX_SESSION_BYTES});
		put(0, span_of("renewed"));
	}
	for (int number = 1; number <= count; number++)
	{
		CHECK(kept == 0 || get(number, 0) != NULL);
		kept += get(number, 0) != NULL ? MAX_SESSION_BYTES : 0;
	}
	CHECK(kept <= SESSION_CACHE_BYTES && kept > SESSION_CACHE_BYTES / 100 * 99);
	CHECK(get(0, 0) != NULL);
}

int
main(void)
{
	test_a_session_lasts_until_it_is_replaced_or_its_time_is_up();
	test_the_oldest_give_way();
	return 0;
}

/* Whatever a receiver puts in Retry-After, the wait stays within bounds. */
#include "fuzz.h"

#include "limits/backoff.h"

static void
fuzz(Span bytes, const char *string)
{
	int64 wait = backoff_parse_retry_after(string, 1700000000);

	REQUIRE(wait >= 0 && wait <= MAX_RETRY_AFTER);
	REQUIRE(backoff_wait(0, 0.5, wait) == wait);
}

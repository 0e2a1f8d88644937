/*
 * backoff.c
 *		How long a delivery waits before its next attempt.
 */
#include "c.h"

#include <curl/curl.h>
#include <math.h>

#include "limits/backoff.h"

#define SECOND INT64CONST(1000000)

int64
backoff_scheduled(const RetrySchedule *schedule, int earlier_failures)
{
	return earlier_failures < schedule->count ? schedule->waits[earlier_failures] : NO_RETRY;
}

int64
backoff_exponential(int earlier_failures)
{
	return Min(SECOND << Max(0, Min(earlier_failures, 12)), 3600 * SECOND);
}

int64
backoff_wait(int64 planned, double random, int64 retry_after)
{
	int64 spread = (int64) ((double) planned * (0.9 + 0.2 * random));

	return Max(spread, retry_after);
}

/* CURLINFO_RETRY_AFTER will not do: some versions of libcurl let it overflow, others stop at six hours. */
int64
backoff_parse_retry_after(const char *value, int64 unix_seconds)
{
	int64 seconds;

	/* HTTP has whole seconds, but some servers write 2.0 or 0.5. */
	if (value[strspn(value, "0123456789.")] == '\0')
		seconds = (int64) ceil(fmin(strtod(value, NULL), (double) MAX_RETRY_AFTER));
	else
		seconds = curl_getdate(value, NULL) - unix_seconds;
	return seconds <= 0 ? 0 : Min(seconds, MAX_RETRY_AFTER / SECOND) * SECOND;
}

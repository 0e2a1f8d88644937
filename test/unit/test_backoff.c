/* Waits between attempts, and Retry-After. */
#include "c.h"

#include "check.h"
#include "limits/backoff.h"

#define SECOND INT64CONST(1000000)

/* Sun, 06 Nov 1994 08:49:37 GMT */
#define NOW 784111777

int
main(void)
{
	RetrySchedule schedule = {2, {5 * SECOND, 300 * SECOND}};

	CHECK(backoff_scheduled(&schedule, 0) == 5 * SECOND);
	CHECK(backoff_scheduled(&schedule, 1) == 300 * SECOND);
	CHECK(backoff_scheduled(&schedule, 2) == NO_RETRY);

	CHECK(backoff_exponential(0) + backoff_exponential(1) + backoff_exponential(2) == 7 * SECOND);
	CHECK(backoff_exponential(4) == 16 * SECOND);
	CHECK(backoff_exponential(49) == 3600 * SECOND);

	CHECK(backoff_wait(10 * SECOND, 0, 0) == 9 * SECOND);
	CHECK(backoff_wait(10 * SECOND, 0.999999, 0) / 1000 == 10999);
	CHECK(backoff_wait(10 * SECOND, 0, 60 * SECOND) == 60 * SECOND);
	CHECK(backoff_wait(10 * SECOND, 0, SECOND) == 9 * SECOND);

	CHECK(backoff_parse_retry_after("120", NOW) == 120 * SECOND);
	CHECK(backoff_parse_retry_after("Sun, 06 Nov 1994 08:51:37 GMT", NOW) == 120 * SECOND);
	CHECK(backoff_parse_retry_after("Sun, 06 Nov 1994 08:00:00 GMT", NOW) == 0);
	CHECK(backoff_parse_retry_after("Fri, 31 Dec 9999 23:59:59 GMT", NOW) == MAX_RETRY_AFTER);
	CHECK(backoff_parse_retry_after("99999999999999999999999", NOW) == MAX_RETRY_AFTER);
	CHECK(backoff_parse_retry_after("1.5", NOW) == 2 * SECOND);
	CHECK(backoff_parse_retry_after("-5", NOW) == 0);
	CHECK(backoff_parse_retry_after("soon", NOW) == 0);
	CHECK(backoff_parse_retry_after("", NOW) == 0);
	return 0;
}

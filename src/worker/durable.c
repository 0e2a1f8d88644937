/*
 * durable.c
 *		A worker's wait for the disk and the standby.
 */
#include "postgres.h"

#include "base/clock.h"
#include "worker/durable.h"
#include "worker/session.h"

/* A longer wait is reported to the doctor. */
#define QUIET_WAIT_MS 1000

bool
durable_await(void)
{
	XLogRecPtr lsn = durable_flush(durable_end_of_wal());
	Instant quiet_until = clock_after_ms(clock_now(), QUIET_WAIT_MS);
	bool confirmed;

	while (!(confirmed = durable_is_confirmed(lsn)) && !session_should_stop())
	{
		bool away = clock_now() >= quiet_until;

		if (away)
			registry_report_awaited(lsn);
		registry_heartbeat(0, 0, false);
		session_wait(PGINVALID_SOCKET, away ? STANDBY_AWAY_POLL_MS : STANDBY_POLL_MS);
	}
	registry_report_awaited(InvalidXLogRecPtr);
	return confirmed;
}

/*
 * polled.c
 *		What the worker does for an endpoint that fetches.
 *
 * It does not read the backlog.  It ends the leases that run out, keeps the
 * endpoint's outage from what pollers report, and notices when nobody polls.
 */
#include "postgres.h"

#include "poll/lease.h"
#include "settings.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/outage.h"
#include "worker/delivery/polled.h"
#include "worker/delivery/record.h"
#include "worker/delivery/timeshift.h"

#define EXPIRY_BATCH 256

/* Dead leases lie among the live ones.  The pause after a search, as a multiple of the time it took. */
#define SEARCH_PAUSE 50

/* An endpoint is unavailable once a delivery has waited this long without a poll. */
#define SILENCE_S 60

void
polled_expire_leases(Store *store, Lane *lane, TimestampTz time_of_day)
{
	Settlement settlement = {store, time_of_day};
	Instant started_at = clock_now();
	int expired = 0;
	Row *delivery;

	if (started_at < lane->leases_not_before)
	{
		lane_queue_at(lane, lane->leases_not_before);
		return;
	}

	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), AT_LEAST(TimestampTzGetDatum(DUE_LEASED)),
			   BELOW(TimestampTzGetDatum(DUE_PARKED)));
	while ((delivery = store_next(store, QUEUE_BY_DUE)) != NULL && lease_end(delivery) <= time_of_day &&
		   expired < EXPIRY_BATCH)
	{
		aside_suspect(row_uuid(delivery, QUEUE_ID));
		expired += !aside_has(row_uuid(delivery, QUEUE_ID)) && lease_expire(&settlement, delivery);
	}
	aside_suspect(&lane->id);
	if (delivery != NULL)
	{
		lane_queue_at(lane, clock_instant_of(lease_end(delivery)));
		timeshift_check(lane, delivery, GetCurrentTimestamp());
	}
	if (expired == 0)
		lane->leases_not_before = started_at + SEARCH_PAUSE * (clock_now() - started_at);
	lease_finish(&settlement);
}

static Row *
first_from(Store *store, const Lane *lane, TimestampTz from)
{
	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), AT_LEAST(TimestampTzGetDatum(from)),
			   BELOW(TimestampTzGetDatum(DUE_LEASED)));
	return store_next(store, QUEUE_BY_DUE);
}

static Instant
first_due_at(Store *store, const Lane *lane, TimestampTz cursor)
{
	const Row *first = first_from(store, lane, Max(cursor, DUE_TEST + 1));

	return first == NULL ? NEVER : clock_now() + (row_time(first, QUEUE_DUE_AT) - GetCurrentTimestamp());
}

/*
 * Time under a pause does not count.  An outage survives a restart, but pollers
 * then have SILENCE_S to come back before it can lead to anything.
 */
static void
watch_silence(Store *store, Lane *lane, const Polling *polling, Instant paused_until, Instant now)
{
	int limit_s = settings.disable_unreachable_after_s;
	int64 silence = (limit_s > 0 ? Min(limit_s, SILENCE_S) : SILENCE_S) * USECS_PER_SEC;
	Instant since;

	if (paused_until > now)
		lane->watched_since = paused_until;
	else if (lane->watched_since == 0 || lane->watched_since > now)
		lane->watched_since = now;

	if (paused_until > now || (polling->polled_at != 0 && now < polling->polled_at + silence))
		since = Max(paused_until, polling->polled_at);
	else if (now < lane->watched_since + silence)
	{
		lane_queue_at(lane, lane->watched_since + silence);
		return;
	}
	else
		since = first_due_at(store, lane, polling->cursor);

	if (since <= now - silence)
		lane_queue_at(lane, outage_count_silence(lane, clock_time_of(now - silence)));
	else
	{
		outage_end_silence(lane);
		lane_queue_at(lane, since < NEVER - silence ? since + silence : NEVER);
	}
}

void
polled_visit(Store *store, Lane *lane, const Limits *limits, Instant now)
{
	Polling polling = tracker_collect_polling(&lane->id, lane->cursor);
	TimestampTz time_of_day = GetCurrentTimestamp();
	Row *coming = first_from(store, lane, time_of_day);

	if (coming != NULL)
		timeshift_check(lane, coming, time_of_day);
	lane->cursor = DT_NOEND;
	outage_count_polled(lane, &polling);
	if (polling.successes > 0)
		record_polled_success(store, lane);
	if (polling.failures > 0)
		record_note_failure();
	watch_silence(store, lane, &polling, Max(limits->paused_until, limits->tenant_paused_until), now);
}

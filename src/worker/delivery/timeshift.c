/*
 * timeshift.c
 *		Keeping the queue going when the time of day is set.
 *
 * Due times are times of day, since they outlive the server.  When the clock is
 * set back, rows are left that were scheduled "in the future".  Each starts its
 * wait again from now, which for most is no wait at all.  The rule needs no
 * memory of the jump, and so covers one that happened while the server was down.
 */
#include "postgres.h"

#include "store/ids.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/timeshift.h"

/* Anything less is a slewed clock, or a pause between reading the two. */
#define JUMP_US USECS_PER_SEC

/* Ids can run a little ahead of the clock. */
#define SLACK_US 10000

#define BATCH_ROWS 1000

static TimestampTz steady_since;
static bool jumped = true;

static void
compare_clocks(void)
{
	static int64 last_offset = 0;
	TimestampTz now = GetCurrentTimestamp();
	int64 offset = now - clock_now();

	if (last_offset != 0 && (offset > last_offset + JUMP_US || offset < last_offset - JUMP_US))
	{
		jumped = true;
		steady_since = now;
	}
	last_offset = offset;
}

bool
timeshift_noticed(void)
{
	bool noticed;

	compare_clocks();
	noticed = jumped;
	jumped = false;
	return noticed;
}

TimestampTz
timeshift_steady_since(void)
{
	compare_clocks();
	return steady_since;
}

static TimestampTz
scheduled_at(const Row *delivery)
{
	return row_is_null(delivery, QUEUE_SCHEDULED_AT) ? id_time(row_uuid(delivery, QUEUE_ID)) :
													   row_time(delivery, QUEUE_SCHEDULED_AT);
}

static bool
is_affected(const Row *delivery, TimestampTz now)
{
	return scheduled_at(delivery) > now + SLACK_US;
}

void
timeshift_check(Lane *lane, Row *delivery, TimestampTz now)
{
	if (lane->shift_from == DT_NOEND && is_affected(delivery, now) && !aside_has(row_uuid(delivery, QUEUE_ID)) &&
		!store_row_is_contended(delivery))
	{
		lane->shift_from = DT_NOBEGIN;
		lane_queue(lane);
	}
}

static void
reschedule(Store *store, Lane *lane, Row *delivery, TimestampTz now)
{
	TimestampTz due_at = now + Max(0, row_time(delivery, QUEUE_DUE_AT) - scheduled_at(delivery));
	Row *moved = store_copy_row(store, TABLE_QUEUE, delivery);

	aside_suspect(row_uuid(delivery, QUEUE_ID));
	row_set(moved, QUEUE_DUE_AT, TimestampTzGetDatum(due_at));
	row_set(moved, QUEUE_SCHEDULED_AT, TimestampTzGetDatum(now));
	if (store_update(store, TABLE_QUEUE, delivery, moved))
	{
		lane_rewind(lane, due_at);
		lane_queue(lane);
	}
	aside_suspect(&lane->id);
}

void
timeshift_mend(Store *store, Lane *lane, TimestampTz now)
{
	TimestampTz from = Max(lane->shift_from, now);
	Row *delivery;

	lane->shift_from = DT_NOEND;
	STORE_SCAN(store, QUEUE_BY_DUE, EQUALS(UUIDPGetDatum(&lane->id)), AT_LEAST(TimestampTzGetDatum(from)),
			   BELOW(TimestampTzGetDatum(DUE_PARKED)));
	for (int seen = 0; (delivery = store_next(store, QUEUE_BY_DUE)) != NULL; seen++)
	{
		/* A batch must get past the rows that share its first due time, or the next would start at the same place. */
		if (seen >= BATCH_ROWS && row_time(delivery, QUEUE_DUE_AT) > from)
		{
			lane->shift_from = row_time(delivery, QUEUE_DUE_AT);
			lane_queue(lane);
			return;
		}
		if (is_affected(delivery, now) && !aside_has(row_uuid(delivery, QUEUE_ID)))
			reschedule(store, lane, delivery, now);
	}
}

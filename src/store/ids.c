/*
 * ids.c
 *		UUIDs of version 7.
 *
 * The 12 bits after the milliseconds count quarters of a microsecond (RFC 9562,
 * method 3).  So an id holds its creation time exactly, and the ids that one
 * process makes always ascend.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/ids.h"

#define TICKS_PER_US 4
#define TICKS_PER_MS (1000 * TICKS_PER_US)
#define UNIX_EPOCH ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)
#define LAST_TIME (UNIX_EPOCH + ((INT64CONST(1) << 48) - 1) * 1000)
#define RANDOM_BYTES 8

static pg_uuid_t
id_of_ticks(int64 ticks)
{
	uint64 head = (uint64) (ticks / TICKS_PER_MS) << 16 | 0x7000 | (uint64) (ticks % TICKS_PER_MS);
	pg_uuid_t id = {0};

	for (int i = 0; i < 8; i++)
		id.data[i] = (uint8) (head >> (56 - 8 * i));
	return id;
}

pg_uuid_t
id_generate(void)
{
	/* A call to the generator costs as much as an index insertion, so one serves many ids. */
	static uint8 pool[64 * RANDOM_BYTES];
	static size_t unused = 0;
	static int64 last_ticks = 0;
	int64 ticks = (GetCurrentTimestamp() - UNIX_EPOCH) * TICKS_PER_US;
	pg_uuid_t id;

	if (unused == 0)
	{
		if (!pg_strong_random(pool, sizeof(pool)))
			ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
		unused = sizeof(pool);
	}
	unused -= RANDOM_BYTES;

	/* Follow a clock that was set back by more than a moment: due times come from ids. */
	if (ticks <= last_ticks && last_ticks - ticks < TICKS_PER_MS)
		ticks = last_ticks + 1;
	last_ticks = ticks;

	id = id_of_ticks(ticks);
	memcpy(id.data + UUID_LEN - RANDOM_BYTES, pool + unused, RANDOM_BYTES);
	id.data[8] = (id.data[8] & 0x3f) | 0x80;
	return id;
}

TimestampTz
id_time(const pg_uuid_t *id)
{
	uint64 head = 0;

	for (int i = 0; i < 8; i++)
		head = head << 8 | id->data[i];
	return UNIX_EPOCH + (int64) (head >> 16) * 1000 + (int64) (head & 0x0fff) / TICKS_PER_US;
}

pg_uuid_t
id_floor(TimestampTz time)
{
	return id_of_ticks((Min(Max(time, UNIX_EPOCH), LAST_TIME) - UNIX_EPOCH) * TICKS_PER_US);
}

int
id_compare(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

void
id_format(const pg_uuid_t *id, char text[ID_TEXT_SIZE])
{
	static const size_t groups[] = {4, 2, 2, 2, 6};
	const char *bytes = (const char *) id->data;
	char *end = text;

	/* Every request needs this, and uuid_out() is slow. */
	for (size_t i = 0; i < lengthof(groups); bytes += groups[i++])
	{
		end += hex_encode(bytes, groups[i], end);
		*end++ = '-';
	}
	end[-1] = '\0';
}

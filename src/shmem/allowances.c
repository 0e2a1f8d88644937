/*
 * allowances.c
 *		Limits on what strangers ask of backends, kept without a write to disk.
 *
 * LOCK_ALLOWANCES guards the whole table.  No other lock is taken under it.
 *
 * The table is never full and needs no cleaning.  A key can be in one of a few
 * places, and a new key takes the one that has drawn the least.  So many
 * callers at once can make it forget a light user, but not a heavy one.
 */
#include "postgres.h"

#include "shmem/allowances.h"
#include "shmem/shmem.h"

#define GROUPS 1024
#define PLACES_IN_GROUP 8

typedef struct Allowance
{
	uint64 key;
	Instant full_at; /* when it will have refilled */
} Allowance;

static Allowance *table;

void
allowances_shmem_init(void)
{
	table = shmem_struct("vector_webhooks allowances", sizeof(Allowance) * GROUPS * PLACES_IN_GROUP);
}

static Allowance *
find_or_replace(uint64 key)
{
	Allowance *group = &table[key % GROUPS * PLACES_IN_GROUP];
	Allowance *fullest = group;

	for (Allowance *each = group; each < group + PLACES_IN_GROUP; each++)
	{
		if (each->key == key)
			return each;
		if (each->full_at < fullest->full_at)
			fullest = each;
	}
	*fullest = (Allowance){.key = key};
	return fullest;
}

int64
allowances_draw(uint64 key, int64 cost_us, bool overdraw)
{
	Instant now = clock_now();
	Allowance *allowance;
	Instant full_at;
	int64 wait;

	shmem_lock(LOCK_ALLOWANCES, LW_EXCLUSIVE);
	allowance = find_or_replace(key);
	full_at = Max(allowance->full_at, now) + cost_us;
	wait = overdraw ? 0 : Max(full_at - now - USECS_PER_MINUTE, 0);
	if (wait == 0)
		allowance->full_at = full_at;
	shmem_unlock(LOCK_ALLOWANCES);
	return wait;
}

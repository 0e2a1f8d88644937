/*
 * turns.c
 *		Whose task a side worker runs next.
 */
#include "c.h"

#include "limits/turns.h"

#define UNKNOWN PG_INT64_MAX

static bool
same_tenant(const Turn *a, const Turn *b)
{
	return (uint64) a->line >> 32 == (uint64) b->line >> 32;
}

/* From the least that a known one has used.  A new one starts there. */
static int64
counted_from(int64 least, int64 used)
{
	return used == UNKNOWN ? 0 : used - least;
}

/* next is the first old line that is not before this one, so if the tenant had any, it is that or the one before. */
static void
recall(Turn *turn, const Turn *old, int old_count, int next)
{
	turn->used = next < old_count && old[next].line == turn->line ? old[next].used : UNKNOWN;
	turn->tenant_used = UNKNOWN;
	for (int i = Max(next - 1, 0); i <= next && i < old_count; i++)
	{
		if (same_tenant(turn, &old[i]))
			turn->tenant_used = old[i].tenant_used;
	}
}

/* Levels the lines of the first tenant, and returns how many it has. */
static int
level_tenant(Turn *turns, int count, int64 least_of_tenants)
{
	int64 least = UNKNOWN;
	int lines = 0;

	for (; lines < count && same_tenant(turns, &turns[lines]); lines++)
		least = Min(least, turns[lines].used);
	for (int i = 0; i < lines; i++)
	{
		turns[i].used = counted_from(least, turns[i].used);
		turns[i].tenant_used = counted_from(least_of_tenants, turns[i].tenant_used);
	}
	return lines;
}

void
turns_carry_over(Turn *turns, int count, const Turn *old, int old_count)
{
	int64 least = UNKNOWN;

	for (int i = 0, next = 0; i < count; i++)
	{
		while (next < old_count && old[next].line < turns[i].line)
			next++;
		recall(&turns[i], old, old_count, next);
		least = Min(least, turns[i].tenant_used);
	}
	for (int i = 0; i < count;)
		i += level_tenant(&turns[i], count - i, least);
}

static bool
goes_before(const Turn *a, const Turn *b)
{
	return a->tenant_used != b->tenant_used ? a->tenant_used < b->tenant_used : a->used < b->used;
}

Turn *
turns_next(Turn *turns, int count)
{
	Turn *next = NULL;

	for (int i = 0; i < count; i++)
	{
		if (!turns[i].is_empty && (next == NULL || goes_before(&turns[i], next)))
			next = &turns[i];
	}
	return next;
}

void
turns_charge(Turn *turns, int count, Turn *turn, int64 time)
{
	turn->used += time;
	for (int i = 0; i < count; i++)
	{
		if (same_tenant(turn, &turns[i]))
			turns[i].tenant_used += time;
	}
}

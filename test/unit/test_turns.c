/*
 * test_turns.c
 *		Tenants get equal time, and so do the lines of one.
 */
#include "c.h"

#include "check.h"
#include "limits/turns.h"

#define LINE(tenant, origin) ((int64) (tenant) *0x100000000 + (origin))

/* Runs tasks for ten seconds, each line's taking its cost, and adds up the time that each line got. */
static void
run(Turn *turns, int count, const int64 *costs, int64 *got)
{
	for (int64 time = 0; time < 10000;)
	{
		Turn *turn = turns_next(turns, count);

		turns_charge(turns, count, turn, costs[turn - turns]);
		got[turn - turns] += costs[turn - turns];
		time += costs[turn - turns];
	}
}

static void
test_neither_slow_tasks_nor_many_lines_earn_more(void)
{
	Turn turns[] = {{LINE(-1, 0)}, {LINE(2, 1)}, {LINE(2, 2)}};
	int64 got[3] = {0};

	turns_carry_over(turns, 3, NULL, 0);
	run(turns, 3, (int64[]){1, 500, 10}, got);
	CHECK(got[0] == 5000 && got[1] == 2500 && got[2] == 2500);
}

static void
test_debts_are_kept_and_newcomers_start_level(void)
{
	Turn old[] = {{LINE(1, 5), 900, 1000}, {LINE(2, 0), 400, 400}, {LINE(4, 0), 0, 0}};
	Turn turns[] = {{LINE(1, 1)}, {LINE(1, 5)}, {LINE(1, 9)}, {LINE(2, 0)}, {LINE(3, 0)}};
	const int64 expected[] = {600, 600, 600, 0, 0};

	turns_carry_over(turns, 5, old, 3);
	for (int i = 0; i < 5; i++)
		CHECK(turns[i].tenant_used == expected[i] && turns[i].used == 0);

	turns[3].is_empty = true;
	CHECK(turns_next(turns, 5) == &turns[4]);
	CHECK(turns_next(&turns[3], 1) == NULL);
}

int
main(void)
{
	test_neither_slow_tasks_nor_many_lines_earn_more();
	test_debts_are_kept_and_newcomers_start_level();
	return 0;
}

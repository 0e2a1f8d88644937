/*
 * lines.c
 *		Claiming tasks from the lines in which they wait.
 *
 * The worker surveys which lines have tasks that are due, and limits/turns.c chooses among them.  It surveys again
 * when they are all empty, and otherwise as often as that takes a tenth of its time.
 *
 * While an old snapshot is open, the indexes keep every finished task.  So a claim goes on from the line's last one,
 * and starts over only after a survey, for tasks that committed late or were locked.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "base/clock.h"
#include "limits/turns.h"
#include "store/calls.h"
#include "worker/side/lines.h"

#define MIN_SURVEY_INTERVAL_MS 20

static Turn *turns;
static int num_turns;
static Turn *current;
static Instant survey_at = AT_ONCE;
static bool expects_more;

static void
survey(const char *worker)
{
	Instant started = clock_now();
	ArrayType *lines = DatumGetArrayTypeP(CALL_SQL(due_lines, ARG_TEXT(worker)).value);
	Turn *found;
	Datum *numbers;
	int count;

	deconstruct_array(lines, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &numbers, NULL, &count);
	found = MemoryContextAlloc(TopMemoryContext, count * sizeof(Turn));
	for (int i = 0; i < count; i++)
		found[i] = (Turn){.line = DatumGetInt64(numbers[i]), .cursor = DT_NOBEGIN};
	turns_carry_over(found, count, turns, num_turns);
	if (turns != NULL)
		pfree(turns);
	turns = found;
	num_turns = count;
	expects_more = false;
	survey_at = clock_after_ms(clock_now() + 9 * (clock_now() - started), MIN_SURVEY_INTERVAL_MS);
}

static bool
claim_in_turn(const char *worker, pg_uuid_t *task_id)
{
	while ((current = turns_next(turns, num_turns)) != NULL)
	{
		NullableDatum task = CALL_SQL(claim_task, ARG_TEXT(worker), ARG(Int64GetDatum(current->line)),
									  ARG(TimestampTzGetDatum(current->cursor)));

		if (!task.isnull)
		{
			*task_id = *DatumGetUUIDP(calls_field(task.value, "id", UUIDOID).value);
			current->cursor = DatumGetTimestampTz(calls_field(task.value, "due_at", TIMESTAMPTZOID).value);
			return true;
		}
		current->is_empty = true;
	}
	return false;
}

bool
lines_claim(const char *worker, pg_uuid_t *task_id)
{
	if (clock_now() < survey_at && claim_in_turn(worker, task_id))
		return true;
	survey(worker);
	return claim_in_turn(worker, task_id);
}

void
lines_charge(int64 microseconds)
{
	turns_charge(turns, num_turns, current, microseconds);
}

void
lines_expect_more(void)
{
	expects_more = true;
}

bool
lines_are_contended(void)
{
	for (int i = 0; i < num_turns; i++)
	{
		if (&turns[i] != current && !turns[i].is_empty)
			return true;
	}
	return expects_more;
}

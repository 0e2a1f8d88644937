/*
 * budget.c
 *		What one run of a filter may still use, and why it stopped.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "filter/budget.h"

/* What the allocator adds to a small request. */
#define CHUNK_OVERHEAD 24

const char budget_out_of_steps[] = "the filter needs too much work for this payload";

bool
budget_fail(Budget *budget, const char *reason)
{
	if (budget->failure == NULL)
		budget->failure = reason;
	return false;
}

void *
budget_allocate(Budget *budget, size_t size)
{
	budget->bytes -= (int64) size + CHUNK_OVERHEAD;
	if (budget->bytes < 0)
		budget_fail(budget, "the filter needs too much memory for this payload");
	return budget_spend(budget, 2) ? palloc(size) : NULL;
}

void
budget_free(Budget *budget, void *memory, size_t size)
{
	pfree(memory);
	budget->bytes += (int64) size + CHUNK_OVERHEAD;
}

bool
budget_check_stack(Budget *budget)
{
	return !stack_is_too_deep() || budget_fail(budget, "the filter or the payload is nested too deeply");
}

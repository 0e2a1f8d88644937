/*
 * budget.h
 *		What one run of a filter may still use, and why it stopped.
 */
#ifndef VECTOR_BUDGET_H
#define VECTOR_BUDGET_H

/* A step is the work of following one key or comparing two short values. */
typedef struct Budget
{
	int64 steps;
	int64 bytes;
	const char *failure; /* once set, nothing more can be spent */
} Budget;

/* Recognised by its address, so that the caller can say which limit it was. */
extern const char budget_out_of_steps[];

/* These all return false or NULL once the run has failed.  The first reason stays. */
extern bool budget_fail(Budget *budget, const char *reason);
extern void *budget_allocate(Budget *budget, size_t size);
extern void budget_free(Budget *budget, void *memory, size_t size);
extern bool budget_check_stack(Budget *budget);

static inline bool
budget_spend(Budget *budget, int64 steps)
{
	if (unlikely(steps > budget->steps || budget->failure != NULL))
		return budget_fail(budget, budget_out_of_steps);
	budget->steps -= steps;
	return true;
}

#endif

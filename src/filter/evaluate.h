/*
 * evaluate.h
 *		Running a filter on a payload, within a budget.
 */
#ifndef VECTOR_EVALUATE_H
#define VECTOR_EVALUATE_H

#include "filter/program.h"

/* The answer means nothing if the budget has a failure afterwards. */
extern bool evaluate(const Program *program, const JsonItem *payload, Budget *budget);

#endif

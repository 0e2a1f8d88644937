/*
 * scalars.h
 *		What a filter does to single values.  Each operation is paid for before it is made.
 */
#ifndef VECTOR_SCALARS_H
#define VECTOR_SCALARS_H

#include "filter/program.h"

/* In this order, AND is the lesser of two and OR the greater. */
typedef enum Truth
{
	TRUTH_FALSE,
	TRUTH_UNKNOWN,
	TRUTH_TRUE
} Truth;

static inline Truth
truth_of(bool value)
{
	return value ? TRUTH_TRUE : TRUTH_FALSE;
}

/* A comparison, starts with, or like_regex, which has no right operand. */
extern Truth scalar_test(const Step *step, const JsonItem *left, const JsonItem *right, Budget *budget);

/* False for an error that jsonpath suppresses, such as a division by zero.  Unary + and - have no right. */
extern bool scalar_calculate(JsonPathItemType operation, const JsonItem *left, const JsonItem *right, JsonItem *result,
							 Budget *budget);
extern bool scalar_apply_method(const Step *step, const JsonItem *item, JsonItem *result, Budget *budget);

/* The result of type(). */
extern const char *scalar_type_name(const JsonItem *item);

#endif

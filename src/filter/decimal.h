/*
 * decimal.h
 *		JSON numbers, read exactly from their text however large they are.
 */
#ifndef VECTOR_DECIMAL_H
#define VECTOR_DECIMAL_H

#include "base/text.h"

/* Negative, zero or positive, as a is below, equal to or above b. */
extern int decimal_compare(Span a, Span b);

/* At least the number of digits that it has when written without an exponent. */
extern int64 decimal_width(Span number);

/* Drop the fraction.  False if the rest does not fit. */
extern bool decimal_to_int32(Span number, int32 *result);

#endif

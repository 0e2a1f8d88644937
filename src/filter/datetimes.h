/*
 * datetimes.h
 *		The dates and times of filters, which are kept as the ISO 8601 text that jsonpath gives for them.
 */
#ifndef VECTOR_DATETIMES_H
#define VECTOR_DATETIMES_H

#include "base/text.h"
#include "filter/budget.h"

extern const char *datetime_type_name(Span value);

/* False for a date and a time of day.  Where only one has a time zone the filter fails, as jsonpath would. */
extern bool datetime_compare(Span a, Span b, int *order, Budget *budget);

#endif

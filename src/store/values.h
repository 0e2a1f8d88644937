/*
 * values.h
 *		Between SQL values and the plain types of the pure files.
 */
#ifndef VECTOR_VALUES_H
#define VECTOR_VALUES_H

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"

static inline Span
value_text(Datum value)
{
	text *detoasted = DatumGetTextPP(value);

	return (Span){VARDATA_ANY(detoasted), VARSIZE_ANY_EXHDR(detoasted)};
}

static inline char *
value_cstring(Datum value)
{
	return TextDatumGetCString(value);
}

/* Also serves for json and bytea. */
static inline Datum
value_of_text(Span span)
{
	return PointerGetDatum(cstring_to_text_with_len(span.start, (int) span.length));
}

/* A month counts as 30 days.  Spans of more than a millennium are clamped, so that sums cannot overflow. */
static inline int64
value_microseconds(const Interval *interval)
{
	double limit = 1000.0 * DAYS_PER_YEAR * USECS_PER_DAY;
	double total =
		((double) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY + (double) interval->time;

	return (int64) Max(-limit, Min(total, limit));
}

#endif

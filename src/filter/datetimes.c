/*
 * datetimes.c
 *		The dates and times of filters, which are kept as the ISO 8601 text that jsonpath gives for them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "filter/datetimes.h"

#define STEPS_TO_COMPARE 60

typedef struct DatetimeType
{
	const char *name;
	PGFunction read;
	PGFunction compare;
	bool has_date;
	bool has_zone;
} DatetimeType;

static const DatetimeType date = {"date", date_in, date_cmp, true, false};

static const DatetimeType with_time[2][2] = {{{"time without time zone", time_in, time_cmp, false, false},
											  {"time with time zone", timetz_in, timetz_cmp, false, true}},
											 {{"timestamp without time zone", timestamp_in, timestamp_cmp, true, false},
											  {"timestamp with time zone", timestamptz_in, timestamp_cmp, true, true}}};

static const DatetimeType *
type_of(Span value)
{
	const char *colon = memchr(value.start, ':', value.length);
	size_t rest;

	if (colon == NULL)
		return &date;
	rest = value.start + value.length - colon;
	return &with_time[memchr(value.start, 'T', value.length) != NULL]
					 [memchr(colon, '+', rest) != NULL || memchr(colon, '-', rest) != NULL];
}

static Datum
read_value(const DatetimeType *type, Span value)
{
	char text[MAXDATELEN + 1] = "";

	text_copy(value, text, sizeof(text));
	return DirectFunctionCall3(type->read, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

const char *
datetime_type_name(Span value)
{
	return type_of(value)->name;
}

bool
datetime_compare(Span a, Span b, int *order, Budget *budget)
{
	const DatetimeType *left = type_of(a);
	const DatetimeType *right = type_of(b);
	PGFunction compare = left == right ? left->compare : left == &date ? date_cmp_timestamp : timestamp_cmp_date;

	if (left->has_date != right->has_date || !budget_spend(budget, STEPS_TO_COMPARE))
		return false;
	if (left->has_zone != right->has_zone)
		return budget_fail(budget, psprintf("the filter compares a %s with a %s", left->name, right->name));
	*order = DatumGetInt32(DirectFunctionCall2(compare, read_value(left, a), read_value(right, b)));
	return true;
}

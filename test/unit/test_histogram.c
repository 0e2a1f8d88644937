#include "c.h"

#include <math.h>

#include "utils/palloc.h"

#include "check.h"
#include "counts/histogram.h"

static double
only(int64 value)
{
	Histogram histogram = {0};
	double median;

	histogram_add(&histogram, value, 1);
	median = histogram_percentile(&histogram, 0.5);
	pfree(histogram.buckets);
	return median;
}

int
main(void)
{
	Histogram first = {0};
	Histogram sum = {0};
	StringInfoData stored;

	for (int64 value = 1; value < PG_INT64_MAX / 2; value += 1 + value / 97)
		CHECK(fabs(only(value) - (double) value) <= (double) value / 64);
	CHECK(only(63) == 63 && only(-5) == 0 && only(PG_INT64_MAX) > 9e18);

	histogram_add(&first, 40, 1);
	histogram_add(&first, 20, 1);
	CHECK(histogram_percentile(&first, 0.5) == 30 && histogram_percentile(&first, 0.95) == 39);
	CHECK(histogram_percentile(&first, 0) == 20 && histogram_percentile(&first, 1) == 40);

	/* These bytes are in users' tables. */
	histogram_add(&first, 1000000, 300);
	initStringInfo(&stored);
	histogram_write(&first, &stored);
	CHECK(text_equals((Span){stored.data, stored.len}, span_of("\x14\x01\x14\x01\xd5\x03\xac\x02")));

	CHECK(histogram_read(&sum, (Span){stored.data, stored.len}) && histogram_read(&sum, span_of("\x28\x05")));
	CHECK(sum.length == 3 && sum.buckets[1].count == 6 && sum.buckets[2].count == 300);
	CHECK(!histogram_read(&sum, span_of("\x14")) && !histogram_read(&sum, span_of("\x14\x80")));
	CHECK(!histogram_read(&sum, span_of("\xff\x7f\x01")));

	pfree(first.buckets);
	pfree(sum.buckets);
	pfree(stored.data);
	return 0;
}

/*
 * histogram.c
 *		Durations in fixed buckets, which can be added up and still give percentiles.
 *
 * Stored, a histogram is two numbers for each bucket in use: how far it is from
 * the one before, and its count.  A number takes seven bits to a byte, lowest
 * first, and the top bit says that more follow.  This form is on disk and in
 * dumps, so neither it nor the buckets may change.
 */
#include "c.h"

#include "port/pg_bitutils.h"
#include "utils/palloc.h"

#include "counts/histogram.h"

#define STEP_BITS 5
#define NUM_BUCKETS ((64 - STEP_BITS) * HISTOGRAM_STEPS)
#define MORE_FOLLOW 0x80

/* More than anything is counted, and small enough that no sum overflows. */
#define MAX_COUNT (INT64CONST(1) << 50)

static int32
bucket_of(int64 value)
{
	int shift;

	if (value < HISTOGRAM_STEPS)
		return (int32) Max(value, 0);
	shift = pg_leftmost_one_pos64(value) - STEP_BITS;
	return shift * HISTOGRAM_STEPS + (int32) (value >> shift);
}

static double
middle_of(int32 bucket)
{
	int shift = Max(bucket / HISTOGRAM_STEPS - 1, 0);
	double width = (double) (INT64CONST(1) << shift);

	return (bucket - shift * HISTOGRAM_STEPS) * width + (width - 1) / 2;
}

static void
add_to_bucket(Histogram *histogram, int32 number, int64 count)
{
	int low = 0;
	int high = histogram->length;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (histogram->buckets[middle].number == number)
		{
			histogram->buckets[middle].count = Min(histogram->buckets[middle].count + count, MAX_COUNT);
			return;
		}
		if (histogram->buckets[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}

	if (histogram->length == histogram->capacity)
	{
		Size size = (histogram->capacity = Max(4, 2 * histogram->capacity)) * sizeof(Bucket);

		histogram->buckets = histogram->buckets == NULL ? palloc(size) : repalloc(histogram->buckets, size);
	}
	memmove(&histogram->buckets[low + 1], &histogram->buckets[low], (histogram->length++ - low) * sizeof(Bucket));
	histogram->buckets[low] = (Bucket){number, count};
}

void
histogram_add(Histogram *histogram, int64 value, int64 count)
{
	if (count > 0)
		add_to_bucket(histogram, bucket_of(value), Min(count, MAX_COUNT));
}

/* The value that has this many before it. */
static double
value_at(const Histogram *histogram, int64 rank)
{
	int i = 0;

	for (; i < histogram->length - 1 && rank >= histogram->buckets[i].count; i++)
		rank -= histogram->buckets[i].count;
	return middle_of(histogram->buckets[i].number);
}

double
histogram_percentile(const Histogram *histogram, double fraction)
{
	int64 total = 0;
	double place;
	int64 rank;

	for (int i = 0; i < histogram->length; i++)
		total += histogram->buckets[i].count;
	place = fraction * (double) (total - 1);
	rank = (int64) place;
	return value_at(histogram, rank) +
		   (place - (double) rank) * (value_at(histogram, rank + 1) - value_at(histogram, rank));
}

static void
write_number(StringInfo out, int64 number)
{
	for (; number >= MORE_FOLLOW; number >>= 7)
		appendStringInfoChar(out, (char) (number | MORE_FOLLOW));
	appendStringInfoChar(out, (char) number);
}

void
histogram_write(const Histogram *histogram, StringInfo out)
{
	for (int i = 0; i < histogram->length; i++)
	{
		write_number(out, histogram->buckets[i].number - (i == 0 ? 0 : histogram->buckets[i - 1].number));
		write_number(out, histogram->buckets[i].count);
	}
}

static bool
read_number(Span *rest, int64 *number)
{
	*number = 0;
	for (int shift = 0; rest->length > 0 && shift < 56; shift += 7)
	{
		uint8 byte = (uint8) *text_take(rest, 1).start;

		*number |= (int64) (byte & ~MORE_FOLLOW) << shift;
		if (byte < MORE_FOLLOW)
			return true;
	}
	return false;
}

bool
histogram_read(Histogram *histogram, Span stored)
{
	int64 number = 0;

	while (stored.length > 0)
	{
		int64 distance;
		int64 count;

		if (!read_number(&stored, &distance) || !read_number(&stored, &count) || count == 0 || count > MAX_COUNT ||
			(number += distance) >= NUM_BUCKETS)
			return false;
		add_to_bucket(histogram, (int32) number, count);
	}
	return true;
}

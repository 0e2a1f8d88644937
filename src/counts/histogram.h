/*
 * histogram.h
 *		Durations in fixed buckets, which can be added up and still give percentiles.
 */
#ifndef VECTOR_HISTOGRAM_H
#define VECTOR_HISTOGRAM_H

#include "base/text.h"

/* Each doubling has this many buckets, so the middle of one is within 1/64 of all its values. */
#define HISTOGRAM_STEPS 32

typedef struct Bucket
{
	int32 number;
	int64 count;
} Bucket;

/* The buckets that are not empty, in order.  Start from all zeroes. */
typedef struct Histogram
{
	Bucket *buckets;
	int length;
	int capacity;
} Histogram;

/* A negative value, as after the clock was set back, counts as zero. */
extern void histogram_add(Histogram *histogram, int64 value, int64 count);

/* Interpolated between the two nearest values, as by percentile_cont.  It must not be empty. */
extern double histogram_percentile(const Histogram *histogram, double fraction);

/* The stored form, which is the same on every machine.  Reading adds to the histogram; false if it is damaged. */
extern void histogram_write(const Histogram *histogram, StringInfo out);
extern bool histogram_read(Histogram *histogram, Span stored);

#endif

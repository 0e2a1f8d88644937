/*
 * timestamp.h
 *		A time as other programs write it: seconds, milliseconds or ISO 8601.
 */
#ifndef VECTOR_TIMESTAMP_H
#define VECTOR_TIMESTAMP_H

#include "base/text.h"

#define TIMESTAMP_TEXT_SIZE 40

typedef enum TimestampFormat
{
	TIMESTAMP_SECONDS,
	TIMESTAMP_MILLISECONDS,
	TIMESTAMP_ISO8601,
	NUM_TIMESTAMP_FORMATS
} TimestampFormat;

/* As the option timestamp_format spells them. */
extern const char *const timestamp_format_names[NUM_TIMESTAMP_FORMATS];

/* Times are seconds since 1970.  An ISO 8601 time without an offset is in UTC.  False if the text is no such time. */
extern bool timestamp_read(TimestampFormat format, Span text, double *seconds);
extern Span timestamp_write(TimestampFormat format, int64 seconds, char text[TIMESTAMP_TEXT_SIZE]);

#endif

/*
 * timestamp.c
 *		A time as other programs write it: seconds, milliseconds or ISO 8601.
 */
#include "c.h"

#include <time.h>

#include "base/timestamp.h"

#define MAX_DIGITS 18

const char *const timestamp_format_names[NUM_TIMESTAMP_FORMATS] = {"seconds", "milliseconds", "iso8601"};

static bool
read_number(Span text, double *number)
{
	char digits[MAX_DIGITS + 1];

	if (!text_is_digits(text) || !text_copy(text, digits, sizeof(digits)))
		return false;
	*number = strtod(digits, NULL);
	return true;
}

/* Take a field of so many digits, and the separator before it, which may be left out. */
static bool
take_field(Span *rest, const char *separators, size_t digits, int *value)
{
	double number;

	if (rest->length > 0 && *rest->start != '\0' && strchr(separators, *rest->start) != NULL)
		text_take(rest, 1);
	if (rest->length < digits || !read_number(text_take(rest, digits), &number))
		return false;
	*value = (int) number;
	return true;
}

static bool
read_offset(Span text, int *seconds)
{
	int sign = text_skip(&text, "-") ? -1 : 1;
	int hours = 0;
	int minutes = 0;

	if (!text_skip(&text, "Z") && !text_skip(&text, "z") && text.length > 0 &&
		!(take_field(&text, "+", 2, &hours) && (text.length == 0 || take_field(&text, ":", 2, &minutes))))
		return false;
	*seconds = sign * (hours * 60 + minutes) * 60;
	return text.length == 0 && hours < 24 && minutes < 60;
}

static bool
read_iso8601(Span text, double *seconds)
{
	struct tm time = {0};
	struct tm given;
	int offset;

	if (!(take_field(&text, "", 4, &time.tm_year) && take_field(&text, "-", 2, &time.tm_mon) &&
		  take_field(&text, "-", 2, &time.tm_mday) && take_field(&text, "Tt ", 2, &time.tm_hour) &&
		  take_field(&text, ":", 2, &time.tm_min) && take_field(&text, ":", 2, &time.tm_sec)))
		return false;
	if (text_skip(&text, ".") && !text_is_digits(text_take_until(&text, "Zz+-")))
		return false;
	if (!read_offset(text, &offset))
		return false;
	time.tm_year -= 1900;
	time.tm_mon -= 1;
	given = time;
	*seconds = (double) timegm(&time) - offset;

	/* timegm() carries what is out of range over to the next field. */
	return time.tm_mon == given.tm_mon && time.tm_mday == given.tm_mday && time.tm_min == given.tm_min;
}

bool
timestamp_read(TimestampFormat format, Span text, double *seconds)
{
	if (format == TIMESTAMP_ISO8601)
		return read_iso8601(text, seconds);
	if (!read_number(text, seconds))
		return false;
	if (format == TIMESTAMP_MILLISECONDS)
		*seconds /= 1000;
	return true;
}

Span
timestamp_write(TimestampFormat format, int64 seconds, char text[TIMESTAMP_TEXT_SIZE])
{
	time_t time = (time_t) seconds;
	struct tm parts;

	if (format != TIMESTAMP_ISO8601)
		snprintf(text, TIMESTAMP_TEXT_SIZE, INT64_FORMAT "%s", seconds, format == TIMESTAMP_MILLISECONDS ? "000" : "");
	else if (gmtime_r(&time, &parts) == NULL || strftime(text, TIMESTAMP_TEXT_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts) == 0)
		text[0] = '\0';
	return span_of(text);
}

/*
 * decimal.c
 *		JSON numbers, read exactly from their text however large they are.
 */
#include "c.h"

#include "filter/decimal.h"

/* Larger exponents all count as this one. */
#define MAX_EXPONENT INT64CONST(100000000000000000)

/* The number is sign * 0.DIGITS * 10 ^ (magnitude + exponent). */
typedef struct Decimal
{
	int sign;
	const char *digits; /* from the first that is not 0; a point may be among them */
	const char *end;
	int64 magnitude;
	int64 exponent;
} Decimal;

static int64
read_exponent(const char *at, const char *end)
{
	int64 exponent = 0;

	for (const char *digit = at + (*at == '-' || *at == '+'); digit < end; digit++)
		exponent = Min(exponent * 10 + (*digit - '0'), MAX_EXPONENT);
	return *at == '-' ? -exponent : exponent;
}

static inline Decimal
read_decimal(Span number)
{
	const char *end = number.start + number.length;
	bool negative = number.start[0] == '-';
	const char *at = number.start + negative;
	bool in_fraction = false;
	Decimal decimal = {0};

	for (; at < end && *at != 'e' && *at != 'E'; at++)
	{
		if (*at == '.')
			in_fraction = true;
		else if (decimal.digits == NULL && *at == '0')
			decimal.magnitude -= in_fraction;
		else
		{
			if (decimal.digits == NULL)
				decimal.digits = at;
			decimal.magnitude += !in_fraction;
		}
	}
	decimal.end = at;
	if (at < end)
		decimal.exponent = read_exponent(at + 1, end);
	if (decimal.digits != NULL)
		decimal.sign = negative ? -1 : 1;
	else
		decimal.digits = at;
	return decimal;
}

static inline int
take_digit(Decimal *decimal)
{
	if (decimal->digits < decimal->end && *decimal->digits == '.')
		decimal->digits++;
	return decimal->digits < decimal->end ? *decimal->digits++ - '0' : 0;
}

int
decimal_compare(Span a, Span b)
{
	Decimal x = read_decimal(a);
	Decimal y = read_decimal(b);
	int64 difference = (x.magnitude + x.exponent) - (y.magnitude + y.exponent);

	if (x.sign != y.sign)
		return x.sign - y.sign;
	while (difference == 0 && (x.digits < x.end || y.digits < y.end))
		difference = take_digit(&x) - take_digit(&y);
	return x.sign * ((difference > 0) - (difference < 0));
}

int64
decimal_width(Span number)
{
	int64 exponent = read_decimal(number).exponent;

	return (int64) number.length + Max(exponent, -exponent);
}

bool
decimal_to_int32(Span number, int32 *result)
{
	Decimal decimal = read_decimal(number);
	int64 whole = 0;

	for (int64 i = 0; decimal.sign != 0 && i < decimal.magnitude + decimal.exponent; i++)
	{
		whole = whole * 10 + (int64) decimal.sign * take_digit(&decimal);
		if (whole < PG_INT32_MIN || whole > PG_INT32_MAX)
			return false;
	}
	*result = (int32) whole;
	return true;
}

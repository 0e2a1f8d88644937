/* Numbers and patterns, as filters judge them. */
#include "c.h"

#include "check.h"
#include "filter/decimal.h"
#include "filter/pattern.h"

static void
numbers_are_ordered_by_value(void)
{
	/* Ascending rows of equal numbers. */
	static const char *const rows[][3] = {{"-1e1000000", "-10E999999", "-0.1e+1000001"},
										  {"-1.5", "-15e-1", "-1.500"},
										  {"0", "-0.0", "0e99"},
										  {"1e-1000000", "0.01e-999998", "10e-1000001"},
										  {"0.05", "5e-2", "0.0500"},
										  {"99.99", "9999e-2", "0.9999e2"},
										  {"100", "1e2", "100.0"},
										  {"100.01", "10001e-2", "1.0001e2"}};

	for (int a = 0; a < (int) lengthof(rows) * 3; a++)
	{
		for (int b = 0; b < (int) lengthof(rows) * 3; b++)
		{
			int order = decimal_compare(span_of(rows[a / 3][a % 3]), span_of(rows[b / 3][b % 3]));

			CHECK((order < 0) == (a / 3 < b / 3) && (order == 0) == (a / 3 == b / 3));
		}
	}
}

static void
subscripts_are_truncated_or_refused(void)
{
	int32 index;

	CHECK(decimal_to_int32(span_of("-1.9"), &index) && index == -1);
	CHECK(decimal_to_int32(span_of("12e2"), &index) && index == 1200);
	CHECK(decimal_to_int32(span_of("0e999999999999999999999"), &index) && index == 0);
	CHECK(decimal_to_int32(span_of("-2147483648"), &index) && index == PG_INT32_MIN);
	CHECK(!decimal_to_int32(span_of("2147483648"), &index) && !decimal_to_int32(span_of("1e999999999999"), &index));
	CHECK(decimal_width(span_of("1e-100000")) >= 100000);
}

static bool
is_affordable(const char *pattern, bool ignore_case)
{
	return pattern_cost(span_of(pattern), ignore_case).size <= MAX_PATTERN_SIZE;
}

static void
patterns_are_judged_by_what_they_expand_to(void)
{
	CHECK(is_affordable("^[a-z0-9._%+-]{1,64}@[a-z0-9.-]{1,255}\\.[a-z]{2,63}$", true));
	CHECK(is_affordable("^[0-9a-f]{8}-([0-9a-f]{4}-){3}[0-9a-f]{12}$", true));
	CHECK(is_affordable("[(a{200}){200}]", false) && is_affordable("\\(a{200}\\){200}", false));
	CHECK(!is_affordable("(a{200}){200}", false) && !is_affordable("([])]a{200}){200}", false));
	CHECK(!is_affordable("(\\c)a{200}){200}", false) && !is_affordable("((a?){255}){2}", false));
	CHECK(!is_affordable("(a)\\1", false) && !is_affordable("(?b)a", false) && !is_affordable("***:a", false));
	CHECK(is_affordable("[a-\\U7fff0000]", false) && !is_affordable("(?i)[a-\\U7fff0000]", false));
	CHECK(pattern_cost(span_of("(?=a)(?!b(?<=c))"), false).lookarounds == 2);
}

int
main(void)
{
	numbers_are_ordered_by_value();
	subscripts_are_truncated_or_refused();
	patterns_are_judged_by_what_they_expand_to();
	return 0;
}

/* Any text gets a cost, without a read past its end, and ignoring case never makes it cheaper. */
#include "fuzz.h"

#include "filter/pattern.h"

static void
fuzz(Span bytes, const char *string)
{
	PatternCost cost = pattern_cost(bytes, false);

	REQUIRE(cost.size >= 1 && cost.lookarounds >= 0);
	REQUIRE(pattern_cost(bytes, true).size >= Min(cost.size, MAX_PATTERN_SIZE));
}

/*
 * pattern_share.c
 *		The price of a like_regex pattern, for a filter that is still text.
 */
#include "postgres.h"

#include "args/input.h"
#include "filter/pattern.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_pattern_share);

Datum
vector_webhooks_pattern_share(PG_FUNCTION_ARGS)
{
	PatternCost cost = pattern_cost(input_utf8(value_text(PG_GETARG_DATUM(0))), PG_GETARG_BOOL(1));

	PG_RETURN_FLOAT8(cost.size / MAX_PATTERN_SIZE);
}

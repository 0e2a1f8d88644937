/*
 * program.c
 *		A jsonpath, unpacked for running.
 */
#include "postgres.h"

#include "regex/regex.h"
#include "utils/json.h"

#include "args/input.h"
#include "filter/program.h"
#include "store/values.h"

#define STEPS_TO_COMPILE 8

/* A chain of accessors may visit one item this often.  Each .** counts for the depth of a deep payload. */
#define MAX_REVISITS 1000
#define REVISITS_OF_DESCENT 16

typedef struct Compiler
{
	Budget *budget;
	Program *program;
} Compiler;

typedef void (*OperandGetter)(JsonPathItem *item, JsonPathItem *operand);

static const Step *compile(Compiler *compiler, JsonPathItem *item);

static char *
number_text(JsonPathItem *item)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(jspGetNumeric(item))));
}

static const Step *
compile_operand(Compiler *compiler, JsonPathItem *item, OperandGetter get)
{
	JsonPathItem operand;

	get(item, &operand);
	return compile(compiler, &operand);
}

static const Step *
compile_subscripts(Compiler *compiler, JsonPathItem *item)
{
	Step *first = NULL;

	for (int i = item->content.array.nelems - 1; i >= 0; i--)
	{
		Step *subscript = palloc0(sizeof(Step));
		JsonPathItem from;
		JsonPathItem to;

		subscript->type = jpiSubscript;
		if (jspGetArraySubscript(item, &from, &to, i))
			subscript->right = compile(compiler, &to);
		subscript->left = compile(compiler, &from);
		subscript->next = first;
		first = subscript;
	}
	return first;
}

static void
compile_like_regex(Compiler *compiler, JsonPathItem *item, Step *step)
{
	const char *source = item->content.like_regex.pattern;
	Span utf8 = input_utf8(span_of(source));
	Pattern *pattern = palloc0(sizeof(Pattern));
	JsonPathItem operand;

	pattern->source = cstring_to_text(source);
	CONVERT_REGEX_FLAGS(item->content.like_regex.flags, &pattern->flags);
	if (pattern->flags & REG_QUOTE)
		pattern->cost.size = 2.0 * (double) utf8.length;
	else
		pattern->cost = pattern_cost(utf8, (pattern->flags & REG_ICASE) != 0);

	compiler->program->pattern_size += pattern->cost.size;
	if (compiler->program->pattern_size > MAX_PATTERN_SIZE)
		budget_fail(compiler->budget, "the filter's like_regex patterns are too complex");
	budget_spend(compiler->budget, (int64) utf8.length);

	jspInitByBuffer(&operand, item->base, item->content.like_regex.expr);
	step->left = compile(compiler, &operand);
	step->pattern = pattern;
}

static void
append_argument(StringInfo call, const char *separator, JsonPathItem *item, int32 position)
{
	JsonPathItem argument;

	if (position == 0)
		return;
	jspInitByBuffer(&argument, item->base, position);
	appendStringInfoString(call, separator);
	if (argument.type == jpiString)
		escape_json(call, jspGetString(&argument, NULL));
	else
		appendStringInfoString(call, number_text(&argument));
}

static Method *
compile_method(JsonPathItem *item)
{
	Method *method = palloc0(sizeof(Method));
	StringInfoData call;

	initStringInfo(&call);
	appendStringInfo(&call, "%s(", jspOperationName(item->type));
	if (JSONPATH_TAKES_PRECISION_AND_SCALE(item->type))
	{
		append_argument(&call, "", item, item->content.args.left);
		append_argument(&call, ",", item, item->content.args.right);
	}
	else if (item->type == jpiDatetime || JSONPATH_TAKES_PRECISION(item->type))
		append_argument(&call, "", item, item->content.arg);
	appendStringInfoChar(&call, ')');
	method->call = pstrdup(call.data);
	pfree(call.data);
	return method;
}

static void
compile_content(Compiler *compiler, JsonPathItem *item, Step *step)
{
	switch (item->type)
	{
		case jpiBool:
			step->literal = (JsonItem){ITEM_BOOLEAN, jspGetBool(item)};
			break;
		case jpiNumeric:
			step->literal = item_of_text(ITEM_NUMBER, span_of(number_text(item)));
			budget_spend(compiler->budget, step->literal.length);
			break;
		case jpiString:
		case jpiKey:
			step->literal = item_of_text(ITEM_STRING, input_utf8(span_of(jspGetString(item, NULL))));
			break;
		case jpiVariable:
			budget_fail(compiler->budget, psprintf("the filter uses the variable $%s, and filters have none",
												   input_excerpt(span_of(jspGetString(item, NULL)))));
			break;
		case jpiAnd:
		case jpiOr:
		case jpiEqual:
		case jpiNotEqual:
		case jpiLess:
		case jpiGreater:
		case jpiLessOrEqual:
		case jpiGreaterOrEqual:
		case jpiStartsWith:
		case jpiAdd:
		case jpiSub:
		case jpiMul:
		case jpiDiv:
		case jpiMod:
			step->left = compile_operand(compiler, item, jspGetLeftArg);
			step->right = compile_operand(compiler, item, jspGetRightArg);
			break;
		case jpiNot:
		case jpiIsUnknown:
		case jpiExists:
		case jpiFilter:
		case jpiPlus:
		case jpiMinus:
			step->left = compile_operand(compiler, item, jspGetArg);
			break;
		case jpiIndexArray:
			step->left = compile_subscripts(compiler, item);
			break;
		case jpiAny:
			step->first_level = item->content.anybounds.first;
			step->last_level = item->content.anybounds.last;
			break;
		case jpiLikeRegex:
			compile_like_regex(compiler, item, step);
			break;
		case jpiNull:
		case jpiRoot:
		case jpiCurrent:
		case jpiLast:
		case jpiAnyArray:
		case jpiAnyKey:
		case jpiType:
		case jpiSize:
		case jpiKeyValue:
			break;
		default:
			step->method = compile_method(item);
	}
}

static bool
can_raise(const Step *step)
{
	return step->method != NULL || step->pattern != NULL || (step->type >= jpiAdd && step->type <= jpiMinus);
}

static const Step *
compile(Compiler *compiler, JsonPathItem *item)
{
	Step *step;
	JsonPathItem next;

	if (!budget_spend(compiler->budget, STEPS_TO_COMPILE) || !budget_check_stack(compiler->budget))
		return NULL;
	step = palloc0(sizeof(Step));
	step->type = item->type;
	compile_content(compiler, item, step);
	compiler->program->can_raise |= can_raise(step);
	if (jspGetNext(item, &next))
		step->next = compile(compiler, &next);
	return step;
}

Program
program_compile(JsonPath *path, Budget *budget)
{
	Program program = {.lax = (path->header & JSONPATH_LAX) != 0};
	Compiler compiler = {budget, &program};
	JsonPathItem item;

	jspInit(&item, path);
	program.first = compile(&compiler, &item);
	return program;
}

/* visits is how often the steps before this one may yield the same item. */
static bool
revisits_too_often(const Step *step, int64 visits)
{
	for (; step != NULL && visits <= MAX_REVISITS; step = step->next)
	{
		int subscripts = 0;

		if (revisits_too_often(step->left, visits) || revisits_too_often(step->right, visits))
			return true;
		for (const Step *s = step->left; step->type == jpiIndexArray && s != NULL; s = s->next)
			subscripts++;
		visits *= Max(subscripts, 1);
		if (step->type == jpiAny && step->first_level != step->last_level)
			visits *= Min((int64) step->last_level - step->first_level, REVISITS_OF_DESCENT - 1) + 1;
		visits = Max(visits, 1);
	}
	return visits > MAX_REVISITS;
}

const char *
program_objection(const Program *program)
{
	if (program->pattern_size > MAX_PATTERN_SIZE)
		return "Simplify like_regex: leave out back references, comments and repetitions within repetitions.";
	if (revisits_too_often(program->first, 1))
		return "Use fewer lists of subscripts or .** in one path: each multiplies the work of what follows it.";
	return NULL;
}

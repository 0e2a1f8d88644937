/*
 * program.h
 *		A jsonpath, unpacked for running.
 */
#ifndef VECTOR_PROGRAM_H
#define VECTOR_PROGRAM_H

#include "utils/jsonpath.h"

#include "filter/budget.h"
#include "filter/document.h"
#include "filter/pattern.h"

/* A method, with its last input and output, so that a loop works out "2024-01-01".datetime() only once. */
typedef struct Method
{
	const char *call; /* such as decimal(5,2) */
	JsonPath *path;
	JsonItem input;
	JsonItem output;
} Method;

typedef struct Pattern
{
	text *source;
	int flags;
	PatternCost cost;
} Pattern;

/* One accessor, operator or literal.  It hands each item that it yields to the next. */
typedef struct Step
{
	JsonPathItemType type;
	const struct Step *next;

	/* Operands.  An array accessor's left is a list of jpiSubscript, linked by next; each is [left to right]. */
	const struct Step *left;
	const struct Step *right;

	JsonItem literal; /* or key */
	uint32 first_level;
	uint32 last_level;
	Method *method;
	Pattern *pattern;
} Step;

typedef struct Program
{
	const Step *first;
	bool lax;
	bool can_raise;		 /* running it calls functions of PostgreSQL's that may raise an error */
	double pattern_size; /* of all its patterns */
} Program;

/* If the budget has a failure afterwards, the program must not be run.  Raises no error in a UTF-8 database. */
extern Program program_compile(JsonPath *path, Budget *budget);

/* Why it would be too costly on all but the smallest payloads, or NULL. */
extern const char *program_objection(const Program *program);

#endif

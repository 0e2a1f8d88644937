/*
 * pattern.c
 *		What a regular expression will cost PostgreSQL, judged from its text.
 *
 * The engine cannot be given a budget, so the bound must be known beforehand.
 * It builds an automaton with a copy of each part for every repetition, and an
 * arc from whatever can end one part to whatever can begin the next.  Matching
 * visits each arc at most once for a character.  Back references are matched by
 * trial instead, and long runs of constraints multiply while it compiles.
 */
#include "c.h"

#include "filter/pattern.h"

#define MAX_NESTING 32
#define MAX_CONSTRAINTS 8
#define UNBOUNDED (-1)

typedef struct Part
{
	double size;
	double first; /* the arcs that can begin it */
	double last;
	double constraints; /* that can follow each other */
	bool optional;
	int lookarounds;
} Part;

typedef struct Scan
{
	const char *at;
	const char *end;
	double class_arcs; /* one for each group of characters that the pattern tells apart */
	double lookups;	   /* of classes and ranges, which a repetition does not make again */
	bool ignore_case;
	int nesting;
	bool hopeless;
} Scan;

static Part read_alternatives(Scan *scan);

static char
peek(const Scan *scan, int ahead)
{
	return (char) (scan->end - scan->at > ahead ? scan->at[ahead] : '\0');
}

static bool
is_one_of(char c, const char *choices)
{
	return c != '\0' && strchr(choices, c) != NULL;
}

static bool
take(Scan *scan, const char *prefix)
{
	size_t length = strlen(prefix);

	if ((size_t) (scan->end - scan->at) < length || memcmp(scan->at, prefix, length) != 0)
		return false;
	scan->at += length;
	return true;
}

static void
skip_past(Scan *scan, const char *closer)
{
	while (scan->at < scan->end && !take(scan, closer))
		scan->at++;
}

static Part
character(double arcs)
{
	return (Part){.size = arcs, .first = arcs, .last = arcs};
}

/* A part that matches a place and no character, such as ^ or \y. */
static Part
constraint(double arcs)
{
	return (Part){.size = 4 * arcs, .first = arcs, .last = arcs, .constraints = 1, .optional = true};
}

/* Two parts that are both required meet in one state, so few of the arcs between them are ever made. */
static Part
sequence(Part a, Part b)
{
	return (Part){.size = a.size + b.size + a.last * b.first / (a.optional || b.optional ? 1 : 4),
				  .first = a.first + (a.optional ? b.first : 0),
				  .last = b.last + (b.optional ? a.last : 0),
				  .constraints = a.constraints + b.constraints,
				  .optional = a.optional && b.optional,
				  .lookarounds = Max(a.lookarounds, b.lookarounds)};
}

static Part
repeated(Part part, int least, int most)
{
	int copies = most == UNBOUNDED ? least + 1 : most;
	Part whole = part;

	for (int i = 1; i < copies && whole.size <= MAX_PATTERN_SIZE; i++)
		whole = sequence(whole, part);
	if (most == UNBOUNDED)
	{
		whole.size += part.last * part.first;
		whole.constraints *= part.optional ? MAX_CONSTRAINTS : 1;
	}
	if (!part.optional && copies > least)
		whole.first *= copies - Max(least, 1) + 1;
	whole.optional |= least == 0;
	return whole;
}

/* To ignore case, the engine looks at every character of a range. */
static Part
read_brackets(Scan *scan)
{
	take(scan, "^");
	take(scan, "]");
	while (scan->at < scan->end && !take(scan, "]"))
	{
		if (peek(scan, 0) == '[' && is_one_of(peek(scan, 1), ":.="))
		{
			char closer[] = {peek(scan, 1), ']', '\0'};

			scan->at += 2;
			skip_past(scan, closer);
			scan->lookups += 20;
			continue;
		}
		if (peek(scan, 0) == '-' && peek(scan, 1) != ']')
		{
			bool escaped = peek(scan, 1) == '\\';

			if (escaped || IS_HIGHBIT_SET(peek(scan, 1)))
				scan->lookups += scan->ignore_case ? 1000 : 20;
			scan->hopeless |=
				scan->ignore_case && (escaped ? is_one_of(peek(scan, 2), "Ux") : (unsigned char) peek(scan, 1) >= 0xf0);
		}
		if (take(scan, "\\") && peek(scan, 0) == 'c' && peek(scan, 1) != '\0')
			scan->at++;
		scan->at += scan->at < scan->end;
	}
	return character(scan->class_arcs);
}

static Part
read_group(Scan *scan)
{
	bool looks_around = take(scan, "?=") || take(scan, "?!") || take(scan, "?<=") || take(scan, "?<!");
	Part part;

	/* What is left is a comment, which may stand between a part and its quantifier. */
	scan->hopeless |= (!looks_around && !take(scan, "?:") && peek(scan, 0) == '?') || ++scan->nesting > MAX_NESTING;
	part = read_alternatives(scan);
	scan->nesting--;
	take(scan, ")");
	part.size += 1;
	if (looks_around)
	{
		Part test = constraint(1);

		test.size += part.size;
		test.constraints += part.constraints;
		test.lookarounds = part.lookarounds + 1;
		return test;
	}
	return part;
}

static Part
read_escape(Scan *scan)
{
	char c = peek(scan, 0);

	scan->at += Min(c == 'c' ? 2 : 1, scan->end - scan->at);
	scan->hopeless |= c >= '1' && c <= '9';
	if (is_one_of(c, "mMyY"))
		return constraint(2 * scan->class_arcs);
	if (is_one_of(c, "AZ"))
		return constraint(2);

	/* The digits of a character's code belong to it, so that a quantifier after them is not theirs alone. */
	for (int i = 0; is_one_of(c, "uUx") && (c == 'x' || i < (c == 'u' ? 4 : 8)) && isxdigit((uint8) peek(scan, 0)); i++)
		scan->at++;
	return character(is_one_of(c, "dDsSwW") ? scan->class_arcs : 2);
}

static Part
read_atom(Scan *scan)
{
	if (take(scan, "[[:<:]]") || take(scan, "[[:>:]]"))
		return constraint(2 * scan->class_arcs);
	switch (*scan->at++)
	{
		case '(':
			return read_group(scan);
		case '[':
			return read_brackets(scan);
		case '\\':
			return read_escape(scan);
		case '^':
		case '$':
			return constraint(2);
		case '.':
			return character(scan->class_arcs);
		default:
			while ((peek(scan, 0) & 0xc0) == 0x80)
				scan->at++;
			return character(scan->ignore_case ? 2 : 1);
	}
}

static int
read_count(Scan *scan)
{
	int count = 0;

	for (; isdigit((unsigned char) peek(scan, 0)); scan->at++)
		count = Min(count * 10 + (*scan->at - '0'), MAX_PATTERN_SIZE);
	return count;
}

static Part
read_quantifier(Scan *scan, Part atom)
{
	int least = 0;
	int most = UNBOUNDED;

	if (peek(scan, 0) == '{' && isdigit((unsigned char) peek(scan, 1)))
	{
		scan->at++;
		least = most = read_count(scan);
		if (take(scan, ","))
			most = peek(scan, 0) == '}' ? UNBOUNDED : read_count(scan);
		take(scan, "}");
	}
	else if (take(scan, "?"))
		most = 1;
	else if (take(scan, "+"))
		least = 1;
	else if (!take(scan, "*"))
		return atom;
	take(scan, "?");
	return repeated(atom, least, most);
}

static Part
read_alternatives(Scan *scan)
{
	Part whole = {0};

	do
	{
		Part branch = {.optional = true};

		while (scan->at < scan->end && !is_one_of(*scan->at, "|)") && !scan->hopeless)
		{
			branch = sequence(branch, read_quantifier(scan, read_atom(scan)));
			scan->hopeless |= branch.size > MAX_PATTERN_SIZE || branch.constraints > MAX_CONSTRAINTS;
		}
		whole = (Part){.size = whole.size + branch.size + 1,
					   .first = whole.first + branch.first,
					   .last = whole.last + branch.last,
					   .constraints = whole.optional && branch.optional ? whole.constraints + branch.constraints :
																		  Max(whole.constraints, branch.constraints),
					   .optional = whole.optional || branch.optional,
					   .lookarounds = Max(whole.lookarounds, branch.lookarounds)};
	} while (!scan->hopeless && take(scan, "|"));
	return whole;
}

/* Options that choose another syntax are left in place, where they read as a group that is not understood. */
static void
read_options(Scan *scan)
{
	int length = 2;

	if (peek(scan, 0) != '(' || peek(scan, 1) != '?')
		return;
	while (is_one_of(peek(scan, length), "cimnpstw"))
		length++;
	if (peek(scan, length) != ')')
		return;
	scan->ignore_case |= memchr(scan->at, 'i', length) != NULL;
	scan->at += length + 1;
}

static int
count_distinct_characters(Span pattern)
{
	bool seen[128] = {0};
	int count = 0;

	for (size_t i = 0; i < pattern.length; i++)
	{
		unsigned char c = (unsigned char) pattern.start[i];

		/* Each escape and each character beyond ASCII may be a new one. */
		count += c >= 0x80 ? c >= 0xc0 : c == '\\' || !seen[c];
		seen[c & 0x7f] |= c < 0x80;
	}
	return count;
}

PatternCost
pattern_cost(Span pattern, bool ignore_case)
{
	Scan scan = {.at = pattern.start,
				 .end = pattern.start + pattern.length,
				 .class_arcs = 1 + count_distinct_characters(pattern) / 8.0,
				 .ignore_case = ignore_case};
	Part whole;

	scan.hopeless = take(&scan, "***");
	read_options(&scan);
	whole = read_alternatives(&scan);
	return (PatternCost){scan.hopeless || scan.at < scan.end ? MAX_PATTERN_SIZE + 1 : whole.size + scan.lookups,
						 whole.lookarounds};
}

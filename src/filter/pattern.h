/*
 * pattern.h
 *		What a regular expression will cost PostgreSQL, judged from its text.
 */
#ifndef VECTOR_PATTERN_H
#define VECTOR_PATTERN_H

#include "base/text.h"

/* For all the patterns of one filter together. */
#define MAX_PATTERN_SIZE 10000

typedef struct PatternCost
{
	/* About the states and arcs of its automaton.  Over MAX_PATTERN_SIZE if no bound can be given. */
	double size;

	/* How deeply lookaheads and lookbehinds nest.  Each level may read the text again from every place. */
	int lookarounds;
} PatternCost;

/* The pattern is UTF-8, in the syntax that PostgreSQL calls advanced. */
extern PatternCost pattern_cost(Span pattern, bool ignore_case);

#endif

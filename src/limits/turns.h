/*
 * turns.h
 *		Whose task a side worker runs next.
 *
 * Tasks wait in lines.  The high half of a line's number stands for its tenant, and the low half for the source or
 * workflow.  The tenant that has had the least of the worker's time goes next, and within it the line that has.  So a
 * tenant gets no more time by having slow functions, many tasks or many sources.
 */
#ifndef VECTOR_TURNS_H
#define VECTOR_TURNS_H

typedef struct Turn
{
	int64 line;
	int64 used; /* time, counted from when the line came */
	int64 tenant_used;
	int64 cursor; /* the caller's */
	bool is_empty;
} Turn;

/*
 * turns has only its lines so far.  Those that were among the old keep their time, and the others start level with
 * whoever is next, so that idleness earns no credit.  Both arrays ascend by line.
 */
extern void turns_carry_over(Turn *turns, int count, const Turn *old, int old_count);

/* NULL if all are empty. */
extern Turn *turns_next(Turn *turns, int count);

extern void turns_charge(Turn *turns, int count, Turn *turn, int64 time);

#endif

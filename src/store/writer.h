/*
 * writer.h
 *		What it takes to write to a table and its indexes, kept from one use to the next.
 */
#ifndef VECTOR_WRITER_H
#define VECTOR_WRITER_H

#include "nodes/execnodes.h"

#include "store/contract.h"

typedef struct Writer
{
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *scratch; /* virtual */

	/* The rest is writer.c's own. */
	bool reusable;
	struct WriterIndex *indexes;
	MemoryContext index_memory; /* what access methods keep, until the writer is closed */
	TupleDesc *prefixes;		/* of the table's columns, by their length; made when needed */
	uint64 invalidations;		/* how many there had been when it was made */
	uint64 lock_period;			/* of its last use */
	bool keeps_locks;
} Writer;

/* The table must be open and locked for writing.  After an error the writer goes with the current memory context. */
extern Writer *writer_open(TableId id, Relation table);
extern void writer_close(TableId id, Writer *writer);

/* Open those that the row belongs in.  The executor passes over the others. */
extern void writer_open_indexes(Writer *writer, TupleTableSlot *row);

/* The row as it is to be stored. */
extern HeapTuple writer_form_tuple(Writer *writer, const TupleTableSlot *row);

#endif

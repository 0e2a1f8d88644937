/*
 * rejections.h
 *		How many requests each source has rejected, and why the last time.
 */
#ifndef VECTOR_REJECTIONS_H
#define VECTOR_REJECTIONS_H

#include "datatype/timestamp.h"

typedef struct Rejections
{
	int64 count;
	int64 in_a_row; /* since the last genuine request */
	TimestampTz last_at;
	TimestampTz genuine_at; /* 0 if none is known */
	char reason[160];
} Rejections;

extern void rejections_shmem_init(void);

/* source is a hash that stands for it within this database.  reason is NULL for a genuine request. */
extern void rejections_note(uint64 source, const char *reason);
extern Rejections rejections_read(uint64 source);

#endif

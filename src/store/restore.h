/*
 * restore.h
 *		Noticing that the server was started from a base backup.
 */
#ifndef VECTOR_RESTORE_H
#define VECTOR_RESTORE_H

/* In the postmaster, before recovery removes the signs. */
extern void restore_detect(void);

/* A random number that stands for the last restore of this data directory, or 0 if there was none. */
extern int64 restore_mark(void);

#endif

/*
 * level.h
 *		Whether the current user has a level that includes a public function or view.
 */
#ifndef VECTOR_LEVEL_H
#define VECTOR_LEVEL_H

extern bool level_allows(const char *object);

/* Raise an error unless it has.  The right to execute the function is not enough. */
extern void level_require(const char *function);

#endif

/*
 * arguments.h
 *		Telling a null from an argument that was left out.
 */
#ifndef VECTOR_ARGUMENTS_H
#define VECTOR_ARGUMENTS_H

#include "fmgr.h"

typedef struct Arguments Arguments;

extern Arguments *arguments_describe(Oid public_function, MemoryContext context);

/* Check a call's arguments, and turn them into the private function's.  Returns its tenant, if it takes one. */
extern const NullableDatum *arguments_translate(const Arguments *arguments, NullableDatum *args);

#endif

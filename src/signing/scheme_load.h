/*
 * scheme_load.h
 *		A signature scheme, from the values that endpoints and sources store.
 */
#ifndef VECTOR_SCHEME_LOAD_H
#define VECTOR_SCHEME_LOAD_H

#include "signing/scheme.h"

/* name and header are text, and options is jsonb.  The result points into the current memory context. */
extern Scheme scheme_load(Datum name, NullableDatum header, NullableDatum options);

#endif

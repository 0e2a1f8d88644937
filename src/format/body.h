/*
 * body.h
 *		The body of a request, in its endpoint's format.
 */
#ifndef VECTOR_BODY_H
#define VECTOR_BODY_H

#include "format/draft.h"
#include "store/store.h"

/* Returns its content type. */
extern Span body_write(Draft *draft, const Row *endpoint, const Row *message);

#endif

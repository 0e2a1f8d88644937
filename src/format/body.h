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

/* Whether it is a test or an example, which a receiver must be able to tell from a real event. */
extern bool message_is_test(const Row *message);

#endif

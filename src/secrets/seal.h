/*
 * seal.h
 *		Sealing and opening stored secrets.
 */
#ifndef VECTOR_SEAL_H
#define VECTOR_SEAL_H

#include "base/text.h"

/*
 * Get the secret out of a stored value, sealed or not.  False if it cannot be
 * opened: its key is missing, or it is damaged.  The secret is either a part of
 * the stored value or in the current memory context, and need not end in a NUL.
 */
extern bool seal_open(Span stored, Span *secret);

#endif

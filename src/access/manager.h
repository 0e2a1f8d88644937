/*
 * manager.h
 *		Holding a manager to its tenants, and to webhooks.
 */
#ifndef VECTOR_MANAGER_H
#define VECTOR_MANAGER_H

#include "fmgr.h"

/* Raise an error unless the current user may name this tenant in this call.  True if it may only as a manager. */
extern bool manager_admit(const char *function, bool is_definer, NullableDatum tenant);

/* Whether messages of this kind are a manager's business. */
extern bool manager_reaches(char kind);

#endif

/*
 * manager.h
 *		Holding a manager to its tenants, and to webhooks.
 */
#ifndef VECTOR_MANAGER_H
#define VECTOR_MANAGER_H

/* Whether messages of this kind are a manager's business. */
extern bool manager_reaches(char kind);

#endif

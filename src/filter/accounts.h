/*
 * accounts.h
 *		What filters have spent on earlier messages of the same transaction.
 */
#ifndef VECTOR_ACCOUNTS_H
#define VECTOR_ACCOUNTS_H

#include "utils/hsearch.h"

/* Give a context, and zero the rest.  Resetting the context clears the accounts. */
typedef struct Accounts
{
	MemoryContext context;
	HTAB *table;
	MemoryContextCallback on_reset;
} Accounts;

extern Accounts *accounts_of_transaction(void);

/* Every account starts at 0, and only the others take memory. */
extern int64 accounts_get(Accounts *accounts, uint64 key);
extern void accounts_set(Accounts *accounts, uint64 key, int64 amount);

#endif

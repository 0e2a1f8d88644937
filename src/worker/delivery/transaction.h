/*
 * transaction.h
 *		The delivery worker's transactions, which wait for nobody and survive a bad row.
 */
#ifndef VECTOR_TRANSACTION_H
#define VECTOR_TRANSACTION_H

#include "base/clock.h"

typedef struct Transaction
{
	const char *activity; /* for pg_stat_activity */
	void (*work)(void);
	Instant not_before; /* after it met a lock */
} Transaction;

extern void transactions_init(void);

/*
 * Do the work in a transaction of its own.  Returns whether that committed; if
 * not, the caller undoes what the work changed in memory, and tries again later.
 */
extern bool transaction_run(Transaction *transaction);

#endif

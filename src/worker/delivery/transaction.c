/*
 * transaction.c
 *		The delivery worker's transactions, which wait for nobody and survive a bad row.
 *
 * The work passes over the locks that it knows of, and lock_timeout turns any
 * other wait into an error.  A subtransaction for each row would be slow, and
 * would overflow every session's snapshots.  So an error undoes the whole
 * transaction, and for a while the next ones are careful: they write row by row,
 * and the row that fails is set aside.  The first error is logged, since it may
 * not come again.  Only an error that is no row's fault ends the worker.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "queue/history.h"
#include "store/store.h"
#include "worker/delivery/aside.h"
#include "worker/delivery/notices.h"
#include "worker/delivery/transaction.h"
#include "worker/session.h"

/* Long enough for the locks that PostgreSQL takes for a moment, such as to extend a table. */
#define LOCK_TIMEOUT "50ms"
#define CAREFUL_LOCK_TIMEOUT "5ms"

#define LOCKED_RETRY_MS 50
#define CAREFUL_MS 15000

static Instant careful_until; /* 0: not careful */

static void
set_careful_until(Instant until)
{
	careful_until = until;
	history_write_singly(until != 0);
	SetConfigOption("lock_timeout", until != 0 ? CAREFUL_LOCK_TIMEOUT : LOCK_TIMEOUT, PGC_SUSET, PGC_S_SESSION);
}

void
transactions_init(void)
{
	/* Plans last as long as the worker, and all of its statements go by an index, whatever the statistics say. */
	SetConfigOption("enable_seqscan", "off", PGC_SUSET, PGC_S_SESSION);
	set_careful_until(0);
}

/* Returns false if DDL has our tables locked. */
static bool
transact(const Transaction *transaction)
{
	bool locked;

	if (!session_begin(transaction->activity))
		return false;
	locked = store_try_lock();
	if (locked)
	{
		transaction->work();
		aside_suspect(NULL);
		notices_offer();
	}
	session_commit();
	return locked;
}

/* Called with an error in hand.  Returns false if it must end the worker. */
static bool
survive(Transaction *transaction, Instant started_at)
{
	ErrorData *error = CopyErrorData();
	bool met_lock = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED || (careful_until != 0 && !aside_has_suspect() && !met_lock))
		return false;
	FlushErrorState();
	session_abort();

	if (careful_until != 0 && aside_has_suspect())
		aside_add_suspect(met_lock ? NULL : error->message, clock_now() - started_at);
	else if (careful_until != 0)
		transaction->not_before = clock_after_ms(clock_now(), LOCKED_RETRY_MS);
	else if (!met_lock)
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("webhook worker failed while %s: %s", transaction->activity, error->message),
				errdetail("It tries again, row by row."));
	set_careful_until(clock_after_ms(clock_now(), CAREFUL_MS));
	FreeErrorData(error);
	return true;
}

bool
transaction_run(Transaction *transaction)
{
	MemoryContext caller_context = CurrentMemoryContext;
	Instant now = clock_now();
	volatile bool committed = false;

	if (now < transaction->not_before)
		return false;
	if (careful_until != 0 && now >= careful_until)
		set_careful_until(0);

	aside_suspect(NULL);
	PG_TRY();
	{
		committed = transact(transaction);
		if (!committed)
			transaction->not_before = clock_after_ms(now, LOCKED_RETRY_MS);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller_context);
		if (!survive(transaction, now))
			PG_RE_THROW();
	}
	PG_END_TRY();
	notices_settle(committed);
	return committed;
}

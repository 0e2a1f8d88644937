/*
 * closing.c
 *		The time before which a new row of the log is late for counting.
 *
 * Every sender reads it, so it is one atomic value and has no lock.  It serves
 * all databases: a row that is taken for late needlessly is still counted once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"

#include "shmem/closing.h"
#include "shmem/shmem.h"

static pg_atomic_uint64 *closed_until;

void
closing_shmem_init(void)
{
	closed_until = shmem_struct("vector closing time", sizeof(pg_atomic_uint64));
	if (closed_until != NULL && !IsUnderPostmaster)
		pg_atomic_init_u64(closed_until, (uint64) DT_NOBEGIN);
}

TimestampTz
closing_time(void)
{
	shmem_require();
	return (TimestampTz) pg_atomic_read_u64(closed_until);
}

TimestampTz
closing_advance(TimestampTz at_least)
{
	uint64 old = (uint64) closing_time();

	while ((TimestampTz) old < at_least && !pg_atomic_compare_exchange_u64(closed_until, &old, (uint64) at_least))
		continue;
	return Max((TimestampTz) old, at_least);
}

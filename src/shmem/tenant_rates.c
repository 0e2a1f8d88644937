/*
 * tenant_rates.c
 *		Tenants' rate limiters, which all workers share.
 *
 * LOCK_TENANT_RATES guards the table and every limiter.  No other lock is taken under it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "settings.h"
#include "shmem/shmem.h"
#include "shmem/tenant_rates.h"

/* When to ask again while every place is in use.  Waiting keeps the limit exact, as a private limiter would not. */
#define FULL_RETRY_MS 250

typedef struct TenantRateKey
{
	uint64 database;
	uint64 tenant;
} TenantRateKey;

typedef struct TenantRate
{
	TenantRateKey key;
	SharedRate rate;
} TenantRate;

static HTAB *table;

/* A tenant that sends has an endpoint, so this many places are enough wherever the endpoints fit. */
void
tenant_rates_shmem_init(void)
{
	table = shmem_table("vector_webhooks tenants", settings.max_tracked_endpoints, sizeof(TenantRateKey),
						sizeof(TenantRate));
}

uint64
tenant_key(Span tenant)
{
	return hash_bytes_extended((const unsigned char *) tenant.start, (int) tenant.length, 0) | 1;
}

static bool
is_full(void)
{
	return hash_get_num_entries(table) >= settings.max_tracked_endpoints;
}

static void
remove_idle(Instant now)
{
	static Instant not_before = AT_ONCE;
	HASH_SEQ_STATUS scan;
	TenantRate *entry;

	if (now < not_before)
		return;
	hash_seq_init(&scan, table);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (rate_is_idle(&entry->rate, now))
			hash_search(table, &entry->key, HASH_REMOVE, NULL);
	}
	if (is_full())
		not_before = clock_after_ms(now, FULL_RETRY_MS);
}

static TenantRate *
find_or_add(uint64 tenant, Instant now)
{
	TenantRateKey key = {MyDatabaseId, tenant};
	TenantRate *entry = hash_search(table, &key, HASH_FIND, NULL);

	if (entry != NULL)
		return entry;
	if (is_full())
		remove_idle(now);
	if (!is_full() && (entry = hash_search(table, &key, HASH_ENTER_NULL, NULL)) != NULL)
		entry->rate = (SharedRate){0};
	return entry;
}

/* The time is read under the lock, so that it ascends whichever worker asks. */
Instant
tenant_rates_take_turn(uint64 tenant, double per_second, RateTicket *ticket)
{
	TenantRate *entry;
	Instant now;
	Instant ask_at;

	shmem_lock(LOCK_TENANT_RATES, LW_EXCLUSIVE);
	now = clock_now();
	entry = find_or_add(tenant, now);
	ask_at =
		entry != NULL ? rate_share_turn(&entry->rate, per_second, ticket, now) : clock_after_ms(now, FULL_RETRY_MS);
	shmem_unlock(LOCK_TENANT_RATES);
	return ask_at;
}

bool
tenant_rates_take_saved_turn(uint64 tenant, double per_second)
{
	TenantRate *entry;
	Instant now;
	bool taken;

	shmem_lock(LOCK_TENANT_RATES, LW_EXCLUSIVE);
	now = clock_now();
	entry = find_or_add(tenant, now);
	taken = entry != NULL && rate_share_saved_turn(&entry->rate, per_second, now);
	shmem_unlock(LOCK_TENANT_RATES);
	return taken;
}

void
tenant_rates_forget(uint64 tenant)
{
	TenantRateKey key = {MyDatabaseId, tenant};

	shmem_lock(LOCK_TENANT_RATES, LW_EXCLUSIVE);
	hash_search(table, &key, HASH_REMOVE, NULL);
	shmem_unlock(LOCK_TENANT_RATES);
}

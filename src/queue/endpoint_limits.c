/*
 * endpoint_limits.c
 *		The pauses and limits that users have set for an endpoint and its tenant.
 */
#include "postgres.h"

#include "base/clock.h"
#include "queue/endpoint_limits.h"
#include "settings.h"

static double
rate_in(const Row *row, ColumnId column)
{
	return row_is_null(row, column) ? 0 : DatumGetFloat8(row_datum(row, column));
}

/* Alerts go round a tenant's limits: they may be how someone hears of them. */
static const Row *
find_tenant(Store *store, const Row *endpoint)
{
	if (row_is_null(endpoint, ENDPOINT_TENANT) || text_equals(row_text(endpoint, ENDPOINT_KIND), span_of("notifier")))
		return NULL;
	STORE_SCAN(store, TENANTS_BY_TENANT, EQUALS(row_datum(endpoint, ENDPOINT_TENANT)));
	return store_next(store, TENANTS_BY_TENANT);
}

Limits
endpoint_limits(Store *store, const Row *endpoint)
{
	const Row *tenant = find_tenant(store, endpoint);
	Limits limits = {.paused_until = clock_instant_of(row_time(endpoint, ENDPOINT_PAUSED_UNTIL)),
					 .rate = rate_in(endpoint, ENDPOINT_RATE_LIMIT),

					 .concurrency = settings.endpoint_concurrency};

	if (!row_is_null(endpoint, ENDPOINT_CONCURRENCY))
		limits.concurrency = row_int(endpoint, ENDPOINT_CONCURRENCY);
	if (tenant != NULL)
	{
		limits.tenant_rate = rate_in(tenant, TENANT_RATE_LIMIT);
		limits.tenant_paused_until = clock_instant_of(row_time(tenant, TENANT_PAUSED_UNTIL));
	}
	return limits;
}

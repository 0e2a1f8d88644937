/*
 * lease.c
 *		Becoming the one server that an outbox serves.  vector_outbox.claim() has the rules.
 */
#include "postgres.h"

#include <limits.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "worker/relay/lease.h"

enum
{
	CLAIMED_VERDICT,
	CLAIMED_ANSWERS,
	CLAIMED_HOLDER
};

/* Nothing on disk would do, since a snapshot has all of that. */
const char *
lease_server(void)
{
	return psprintf(INT64_FORMAT "/%u", PgStartTime, MyDatabaseId);
}

static const char *
own_address(void)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, HOST_NAME_MAX);
	return psprintf("%s:%d", host, PostPortNumber);
}

void
lease_request(Link *link, const Claim *claim)
{
	const char *parameters[] = {lease_server(), own_address(), psprintf("%u", GetWALInsertionTimeLine()),
								psprintf(INT64_FORMAT, claim->has_asked ? claim->first_answers : -1),
								psprintf(INT64_FORMAT, claim->has_asked ? (clock_now() - claim->asked_at) / 1000 : 0)};

	link_query(link, "SELECT verdict, answers, holder FROM vector_outbox.claim(true, $1, $2, $3, $4, $5)",
			   lengthof(parameters), parameters);
}

static const char *
field(const Link *link, int column)
{
	return PQntuples(link->result) == 1 ? PQgetvalue(link->result, 0, column) : "";
}

LeaseVerdict
lease_read(const Link *link, Claim *claim)
{
	const char *verdict = field(link, CLAIMED_VERDICT);

	if (strcmp(verdict, "asking") == 0)
	{
		if (!claim->has_asked)
			*claim = (Claim){true, strtoll(field(link, CLAIMED_ANSWERS), NULL, 10), clock_now()};
		return LEASE_ASKING;
	}
	*claim = (Claim){0};
	if (strcmp(verdict, "yours") == 0)
		return LEASE_OURS;
	return strcmp(verdict, "standby") == 0 ? LEASE_STANDBY : LEASE_TAKEN;
}

const char *
lease_holder(const Link *link)
{
	return field(link, CLAIMED_HOLDER);
}

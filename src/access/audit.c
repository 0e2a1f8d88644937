/*
 * audit.c
 *		What sql/extension/audit/audit.sql cannot do in SQL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "access/gate.h"
#include "base/compat.h"

PG_FUNCTION_INFO_V1(vector_webhooks_claim_audit);
PG_FUNCTION_INFO_V1(vector_webhooks_log_audit);

Datum
vector_webhooks_claim_audit(PG_FUNCTION_ARGS)
{
	GateCall *call = gate_current_call();
	Oid rights = call != NULL ? call->role : GetOuterUserId();
	Oid role = GetOuterUserId();
	Datum names[2];

	if (call != NULL && call->audited)
		PG_RETURN_NULL();
	if (call != NULL)
		call->audited = true;

	/* A worker runs a user's function as the role that registered it. */
	if (InSecurityRestrictedOperation())
		role = rights;
	names[0] = CStringGetTextDatum(GetUserNameFromId(role, false));
	names[1] = CStringGetTextDatum(GetUserNameFromId(rights, false));
	PG_RETURN_ARRAYTYPE_P(construct_array(names, role == rights ? 1 : 2, TEXTOID, -1, false, TYPALIGN_INT));
}

Datum
vector_webhooks_log_audit(PG_FUNCTION_ARGS)
{
	Jsonb *entry = PG_GETARG_JSONB_P(0);

	ereport(LOG_SERVER_ONLY, errmsg("vector audit: %s", JsonbToCString(NULL, &entry->root, (int) VARSIZE(entry))),
			errhidestmt(true), errhidecontext(true));
	PG_RETURN_VOID();
}

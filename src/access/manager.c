/*
 * manager.c
 *		Holding a manager to its tenants, and to webhooks.  The rules are in sql/extension/access/manager.sql.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "access/gate.h"
#include "access/manager.h"
#include "store/calls.h"
#include "store/contract.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_within_reach);
PG_FUNCTION_INFO_V1(vector_webhooks_act_as_manager);

bool
manager_reaches(char kind)
{
	return kind == KIND_WEBHOOK || kind == KIND_TEST;
}

bool
manager_admit(const char *function, bool is_definer, NullableDatum tenant)
{
	return !superuser() && DatumGetBool(CALL_SQL(admit, ARG(ObjectIdGetDatum(GetUserId())), ARG_TEXT(function),
												 ARG(BoolGetDatum(is_definer)), tenant)
											.value);
}

Datum
vector_webhooks_within_reach(PG_FUNCTION_ARGS)
{
	const GateCall *call = gate_current_call();

	PG_RETURN_BOOL(call == NULL || !call->as_manager || manager_reaches(PG_GETARG_CHAR(0)));
}

Datum
vector_webhooks_act_as_manager(PG_FUNCTION_ARGS)
{
	GateCall *call = gate_current_call();

	if (call == NULL)
		elog(ERROR, "no public function is running");
	call->as_manager = true;
	PG_RETURN_VOID();
}

/*
 * manager.c
 *		Holding a manager to its tenants, and to webhooks.  The rules are in sql/extension/access/manager.sql.
 */
#include "postgres.h"

#include "access/gate.h"
#include "access/manager.h"
#include "store/contract.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_within_reach);
PG_FUNCTION_INFO_V1(vector_webhooks_act_as_manager);
PG_FUNCTION_INFO_V1(vector_webhooks_act_for_provider);
PG_FUNCTION_INFO_V1(vector_webhooks_by_customer);

bool
manager_reaches(char kind)
{
	return kind == KIND_WEBHOOK || kind == KIND_TEST;
}

Datum
vector_webhooks_within_reach(PG_FUNCTION_ARGS)
{
	const GateCall *call = gate_current_call();

	PG_RETURN_BOOL(call == NULL || !call->as_manager || manager_reaches(PG_GETARG_CHAR(0)));
}

static GateCall *
running_call(void)
{
	GateCall *call = gate_current_call();

	if (call == NULL)
		elog(ERROR, "no public function is running");
	return call;
}

Datum
vector_webhooks_act_as_manager(PG_FUNCTION_ARGS)
{
	running_call()->as_manager = true;
	PG_RETURN_VOID();
}

Datum
vector_webhooks_act_for_provider(PG_FUNCTION_ARGS)
{
	running_call()->for_provider = true;
	PG_RETURN_VOID();
}

Datum
vector_webhooks_by_customer(PG_FUNCTION_ARGS)
{
	const GateCall *call = gate_current_call();

	PG_RETURN_BOOL(call != NULL && call->as_manager && !call->for_provider);
}

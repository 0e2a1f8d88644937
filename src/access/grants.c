/*
 * grants.c
 *		Keeping the private schema out of GRANT ... ON ALL.
 *
 * Scripts that go over every schema would otherwise hand out the secrets, and with the functions every level.  They
 * are not made to fail, since they have work to do in the other schemas.
 */
#include "postgres.h"

#include "commands/event_trigger.h"

#include "base/compat.h"
#include "store/contract.h"

PG_FUNCTION_INFO_V1(vector_webhooks_narrow_grant);

/* For ddl_command_start.  The statement is the copy that is about to run, and so may be changed. */
Datum
vector_webhooks_narrow_grant(PG_FUNCTION_ARGS)
{
	GrantStmt *grant;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called by an event trigger");
	grant = (GrantStmt *) ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(grant, GrantStmt) || !grant->is_grant || grant->targtype != ACL_TARGET_ALL_IN_SCHEMA)
		PG_RETURN_VOID();

	foreach(cell, grant->objects)
	{
		if (strcmp(strVal(lfirst(cell)), SCHEMA_NAME) != 0)
			continue;
		grant->objects = foreach_delete_current(grant->objects, cell);
		ereport(WARNING, errcode(ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED),
				errmsg("no privileges were granted in schema %s, which is private", SCHEMA_NAME),
				errhint("Give the role a level with vector_grant, or for dumps make it a member of pg_read_all_data."));
	}
	PG_RETURN_VOID();
}

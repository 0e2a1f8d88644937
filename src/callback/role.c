/*
 * role.c
 *		Acting as a user's role in a session that other roles use too.
 *
 * The worker is a superuser, so a function runs the way VACUUM runs an index
 * expression: as a security-restricted operation, with its settings undone
 * afterwards.  That refuses SET ROLE, temporary tables, PREPARE, LISTEN, held
 * cursors and deferred triggers.  What it lets through is cleared away here,
 * except what another extension keeps in the session, such as a dblink connection.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/sequence.h"
#include "common/pg_prng.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/portal.h"
#include "utils/varlena.h"

#include "callback/role.h"

/* Unless it is named, pg_temp is searched first. */
static char *
with_temp_schema_last(const char *search_path)
{
	StringInfoData path;
	List *schemas;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(search_path), ',', &schemas))
		elog(ERROR, "callback has an invalid search_path");
	initStringInfo(&path);
	foreach(cell, schemas)
	{
		if (strncmp(lfirst(cell), "pg_temp", strlen("pg_temp")) != 0)
			appendStringInfo(&path, "%s, ", quote_identifier(lfirst(cell)));
	}
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}

SavedRole
role_assume(const char *role, const char *search_path)
{
	Oid user = get_role_oid(role, false);
	SavedRole saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	saved.guc_level = NewGUCNestLevel();
	SetUserIdAndSecContext(user, saved.security_context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	SetConfigOption("search_path", with_temp_schema_last(search_path), PGC_USERSET, PGC_S_SESSION);
	return saved;
}

void
role_restore(const SavedRole *saved)
{
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}

/* CLOSE ALL would also close those of the functions that called us. */
static void
close_own_cursors(void)
{
	SPI_connect();
	if (SPI_execute("SELECT name FROM pg_catalog.pg_cursor()", true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the open cursors");
	for (uint64 i = 0; i < SPI_tuptable->numvals; i++)
	{
		Portal cursor = GetPortalByName(SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));

		if (cursor != NULL && cursor->createSubid == GetCurrentSubTransactionId())
			PortalDrop(cursor, false);
	}
	SPI_finish();
}

void
role_drop_objects(void)
{
	close_own_cursors();
	ResetTempTableNamespace();
}

void
role_reset_session(void)
{
	LockReleaseSession(USER_LOCKMETHOD);
	ResetSequenceCaches();

	/* After setseed(), one role would know the random() of the next. */
	DirectFunctionCall1(setseed, Float8GetDatum(pg_prng_double(&pg_global_prng_state)));
}

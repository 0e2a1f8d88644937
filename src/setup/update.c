/*
 * update.c
 *		What the install and update scripts need.
 *
 * Between a restart and ALTER EXTENSION UPDATE this library serves the last
 * release's declarations, so their symbols keep their arguments.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "commands/view.h"
#include "executor/spi.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "store/catalog.h"

PG_FUNCTION_INFO_V1(vector_webhooks_run_as_user);
PG_FUNCTION_INFO_V1(vector_webhooks_replace_query);

/* Run a statement as if no extension script were running. */
Datum
vector_webhooks_run_as_user(PG_FUNCTION_ARGS)
{
	bool was_creating = creating_extension;

	creating_extension = false;
	PG_TRY();
	{
		SPI_connect();
		if (SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0) < 0)
			elog(ERROR, "could not run a statement of the update");
		SPI_finish();
	}
	PG_FINALLY();
	{
		creating_extension = was_creating;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}

/* Give a view or a materialized view a query with the same columns.  SQL has no statement for the latter. */
Datum
vector_webhooks_replace_query(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(1));
	RawStmt *statement = linitial_node(RawStmt, raw_parser(source, RAW_PARSE_DEFAULT));

	LockRelationOid(PG_GETARG_OID(0), AccessExclusiveLock);
	StoreViewQuery(PG_GETARG_OID(0), parse_analyze_fixedparams(statement, source, NULL, 0, NULL), true);
	PG_RETURN_VOID();
}

/* An old install script can be run, to restore a dump, only if every symbol that it names is there. */
#define RETIRED(symbol)                                                                                                \
	PG_FUNCTION_INFO_V1(symbol);                                                                                       \
	Datum symbol(PG_FUNCTION_ARGS)                                                                                     \
	{                                                                                                                  \
		catalog_report_mismatch(get_func_name(fcinfo->flinfo->fn_oid));                                                \
	}

RETIRED(vector_webhooks_stamp)
RETIRED(vector_webhooks_pass_caller)

/*
 * ddl.c
 *		Keeping each vector_trigger fit for its table.
 *
 * A trigger that does not fit makes every write fail.  A migration may mend it
 * in its next statement, so the tables that DDL touched are checked at commit.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "args/level.h"
#include "send/trigger/options.h"
#include "store/calls.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_after_ddl);
PG_FUNCTION_INFO_V1(vector_webhooks_check_trigger);
PG_FUNCTION_INFO_V1(vector_webhooks_pin_trigger);

/* Their OIDs, in the transaction's memory. */
static List *changed_tables;

static bool
is_ours(const Trigger *trigger)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(trigger->tgfoid));
	bool is_null;
	bool ours;

	if (!HeapTupleIsValid(function))
		return false;
	ours = text_equals(value_text(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null)),
					   span_of("vector_webhooks_trigger"));
	ReleaseSysCache(function);
	return ours;
}

static void
check_trigger(Relation table, const Trigger *trigger)
{
	MemoryContext caller_context = CurrentMemoryContext;

	PG_TRY();
	{
		trigger_options_parse(RelationGetRelid(table), trigger);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller_context);
		error = CopyErrorData();
		FlushErrorState();
		error->detail = psprintf("Trigger \"%s\" would make writes to %s fail. Mend it in the same transaction.",
								 trigger->tgname, quote_identifier(RelationGetRelationName(table)));
		ReThrowError(error);
	}
	PG_END_TRY();
}

static void
check_table(Oid id)
{
	Relation table = try_relation_open(id, AccessShareLock);
	const TriggerDesc *triggers;

	if (table == NULL)
		return;

	/* Looking things up can have the relation's own rebuilt. */
	triggers = CopyTriggerDesc(table->trigdesc);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (triggers->triggers[i].tgenabled != TRIGGER_DISABLED && is_ours(&triggers->triggers[i]))
			check_trigger(table, &triggers->triggers[i]);
	}
	relation_close(table, NoLock);
}

static void
at_transaction_end(XactEvent event, void *unused)
{
	List *tables = changed_tables;
	ListCell *cell;

	changed_tables = NIL;
	if (tables == NIL || (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE))
		return;
	CommandCounterIncrement();
	foreach(cell, tables)
		check_table(lfirst_oid(cell));
}

static void
check_at_commit(ArrayType *tables)
{
	static bool registered = false;
	MemoryContext caller_context = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(tables), ARR_DIMS(tables)); i++)
		changed_tables = list_append_unique_oid(changed_tables, ((Oid *) ARR_DATA_PTR(tables))[i]);
	MemoryContextSwitchTo(caller_context);
}

/* Every script of pg_dump's begins with these two settings. */
static bool
is_restoring(void)
{
	return !check_function_bodies && (namespace_search_path[0] == '\0' || strcmp(namespace_search_path, "\"\"") == 0);
}

/* The event triggers' function.  It runs with the rights of whoever ran the DDL. */
Datum
vector_webhooks_after_ddl(PG_FUNCTION_ARGS)
{
	NullableDatum tables;
	bool dropping;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	dropping = strcmp(((EventTriggerData *) fcinfo->context)->event, "sql_drop") == 0;
	tables = CALL_SQL(changed_tables, ARG(BoolGetDatum(dropping)));
	if (tables.isnull)
		PG_RETURN_VOID();

	if (!dropping && DatumGetBool(CALL_SQL0(trigger_was_created).value))
	{
		level_require("vector_trigger");
		if (is_restoring())
			CALL_SQL(pin_triggers, tables);
	}
	check_at_commit(DatumGetArrayTypeP(tables.value));
	PG_RETURN_VOID();
}

/* Of pg_trigger.tgtype and tgargs, in which each argument ends with a zero byte. */
static Trigger
unpack_trigger(int16 type, Datum arguments, bool is_clone)
{
	Trigger trigger = {.tgtype = type, .tgisclone = is_clone};
	size_t length = value_text(arguments).length;
	char *text = value_cstring(arguments);

	trigger.tgargs = palloc(length * sizeof(char *));
	for (size_t at = 0; at < length; at += strlen(text + at) + 1)
		trigger.tgargs[trigger.tgnargs++] = text + at;
	return trigger;
}

/* Takes columns of pg_trigger, and no lock. */
Datum
vector_webhooks_check_trigger(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);

	/* A partitioned table has no rows of its own: only its partitions' copies of the trigger fire. */
	Trigger trigger =
		unpack_trigger(PG_GETARG_INT16(1), PG_GETARG_DATUM(2),
					   get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE && get_rel_relispartition(table));

	if (get_rel_name(table) != NULL)
		trigger_options_parse(table, &trigger);
	PG_RETURN_VOID();
}

static void
store_arguments(Relation catalog, HeapTuple row, const List *arguments)
{
	int columns[] = {Anum_pg_trigger_tgnargs, Anum_pg_trigger_tgargs};
	StringInfo packed = makeStringInfo();
	ListCell *cell;

	foreach(cell, arguments)
		appendBinaryStringInfo(packed, lfirst(cell), (int) strlen(lfirst(cell)) + 1);
	CatalogTupleUpdate(catalog, &row->t_self,
					   heap_modify_tuple_by_cols(row, RelationGetDescr(catalog), lengthof(columns), columns,
												 (Datum[]){Int16GetDatum((int16) list_length(arguments)),
														   value_of_text((Span){packed->data, packed->len})},
												 (bool[]){false, false}));
}

/*
 * Takes a table and the name of a trigger.  Gives the trigger the list of the columns that it sends now, if it lacks
 * that, and returns whether it did.  CREATE OR REPLACE TRIGGER would enable it, and cannot replace every kind.
 */
Datum
vector_webhooks_pin_trigger(PG_FUNCTION_ARGS)
{
	Relation table = relation_open(PG_GETARG_OID(0), ShareRowExclusiveLock);
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	List *arguments = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("only a superuser may pin a trigger"));
	ScanKeyInit(&keys[0], Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, PG_GETARG_DATUM(0));
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ, PG_GETARG_DATUM(1));
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, lengthof(keys), keys);
	if ((row = systable_getnext(scan)) != NULL)
	{
		bool is_null;
		Trigger trigger =
			unpack_trigger(0, heap_getattr(row, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &is_null), false);

		arguments = trigger_options_pinned(RelationGetRelid(table), &trigger);
	}
	if (arguments != NIL)
	{
		store_arguments(catalog, row, arguments);
		CacheInvalidateRelcache(table);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	relation_close(table, NoLock);
	PG_RETURN_BOOL(arguments != NIL);
}

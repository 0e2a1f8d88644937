/*
 * writer.c
 *		What it takes to write to a table and its indexes, kept from one use to the next.
 *
 * Opening indexes and compiling their predicates costs as much as the insert.
 * So each table has a spare writer.  That is only memory, with no reference to
 * a relation, buffer or snapshot, and so stands in the way of no DDL and needs
 * no cleaning up.  Its user takes it away, which leaves none for a nested use or
 * after an error, and any relcache invalidation makes it void.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "store/rules.h"
#include "store/writer.h"

typedef struct WriterIndex
{
	Oid oid;
	uint64 locked_in; /* the period in which its lock was last taken to be kept */
} WriterIndex;

static Writer *spares[NUM_TABLES];
static uint64 invalidations = 0;

/* A lock that was taken in the present period is still held. */
static uint64 lock_period = 1;

static void
count_invalidation(Datum unused, Oid relation)
{
	invalidations++;
}

static void
at_transaction_end(XactEvent event, void *unused)
{
	lock_period++;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *unused)
{
	lock_period += event == SUBXACT_EVENT_ABORT_SUB;
}

static void
watch_for_changes(void)
{
	static bool registered = false;

	if (registered)
		return;
	CacheRegisterRelcacheCallback(count_invalidation, 0);
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	registered = true;
}

static bool
is_user_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

static bool
calls_user_function(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_user_function, NULL) ||
							expression_tree_walker(node, calls_user_function, NULL));
}

/* Functions that are not built in may keep state that is only good for one statement. */
static bool
is_reusable(const ResultRelInfo *target)
{
	const TupleConstr *constraints = RelationGetDescr(target->ri_RelationDesc)->constr;

	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		const IndexInfo *index = target->ri_IndexRelationInfo[i];

		if (index->ii_Expressions != NIL || calls_user_function((Node *) index->ii_Predicate, NULL))
			return false;
	}
	return !rules_have_triggers(target) && (constraints == NULL || !constraints->has_generated_stored);
}

static Writer *
make_writer(Relation table)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller_context = MemoryContextSwitchTo(estate->es_query_cxt);
	Writer *writer = palloc(sizeof(Writer));

	*writer = (Writer){estate, makeNode(ResultRelInfo), .invalidations = invalidations, .lock_period = lock_period};
	InitResultRelInfo(writer->target, table, 0, NULL, 0);
	ExecOpenIndices(writer->target, false);
	writer->indexes = palloc(writer->target->ri_NumIndices * sizeof(WriterIndex));
	writer->index_memory = AllocSetContextCreate(CurrentMemoryContext, "vector indexes", ALLOCSET_SMALL_SIZES);
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
	{
		writer->indexes[i] = (WriterIndex){RelationGetRelid(writer->target->ri_IndexRelationDescs[i])};
		writer->target->ri_IndexRelationInfo[i]->ii_Context = writer->index_memory;
	}
	writer->prefixes = palloc0((RelationGetNumberOfAttributes(table) + 1) * sizeof(TupleDesc));
	writer->scratch = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(table)), &TTSOpsVirtual);
	writer->reusable = is_reusable(writer->target);
	MemoryContextSwitchTo(caller_context);
	return writer;
}

/* A transaction has few cheap lock slots, so only one that writes again and again keeps its locks on the indexes. */
static void
reopen(Writer *writer, Relation table)
{
	writer->target->ri_RelationDesc = table;
	writer->keeps_locks = writer->lock_period == lock_period;
	writer->lock_period = lock_period;
}

static bool
belongs_in(IndexInfo *index, TupleTableSlot *row, EState *estate)
{
	ExprContext *context = GetPerTupleExprContext(estate);

	if (index->ii_PredicateState == NULL && index->ii_Predicate != NIL)
		index->ii_PredicateState = ExecPrepareQual(index->ii_Predicate, estate);
	context->ecxt_scantuple = row;
	return ExecQual(index->ii_PredicateState, context);
}

void
writer_open_indexes(Writer *writer, TupleTableSlot *row)
{
	ResultRelInfo *target = writer->target;

	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		WriterIndex *index = &writer->indexes[i];
		bool is_locked = writer->keeps_locks && index->locked_in == lock_period;

		if (target->ri_IndexRelationDescs[i] != NULL ||
			!belongs_in(target->ri_IndexRelationInfo[i], row, writer->estate))
			continue;
		target->ri_IndexRelationDescs[i] = index_open(index->oid, is_locked ? NoLock : RowExclusiveLock);
		if (writer->keeps_locks)
			index->locked_in = lock_period;
	}
}

static TupleDesc
make_prefix(const Writer *writer, int length)
{
	MemoryContext caller_context = MemoryContextSwitchTo(writer->estate->es_query_cxt);
	TupleDesc prefix = CreateTemplateTupleDesc(length);

	for (int column = 1; column <= length; column++)
		TupleDescCopyEntry(prefix, (AttrNumber) column, writer->scratch->tts_tupleDescriptor, (AttrNumber) column);
	MemoryContextSwitchTo(caller_context);
	return prefix;
}

/*
 * Nulls at the end are left off, as in a row that is older than their columns.  That saves forming them, and often
 * the bitmap of nulls.  But a column that was added with a default would then read as that default.
 */
HeapTuple
writer_form_tuple(Writer *writer, const TupleTableSlot *row)
{
	TupleDesc shape = RelationGetDescr(writer->target->ri_RelationDesc);
	int length = shape->natts;

	while (length > 1 && row->tts_isnull[length - 1] && !TupleDescAttr(shape, length - 1)->atthasmissing)
		length--;
	if (writer->prefixes[length] == NULL)
		writer->prefixes[length] = make_prefix(writer, length);
	return heap_form_tuple(writer->prefixes[length], row->tts_values, row->tts_isnull);
}

Writer *
writer_open(TableId id, Relation table)
{
	Writer *writer = spares[id];

	watch_for_changes();
	spares[id] = NULL;
	if (writer == NULL)
		return make_writer(table);

	MemoryContextSetParent(writer->estate->es_query_cxt, CurrentMemoryContext);
	if (writer->invalidations != invalidations)
	{
		FreeExecutorState(writer->estate);
		return make_writer(table);
	}
	reopen(writer, table);
	return writer;
}

static void
close_indexes(Writer *writer)
{
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
	{
		Relation index = writer->target->ri_IndexRelationDescs[i];
		IndexInfo *info = writer->target->ri_IndexRelationInfo[i];

		if (index == NULL)
			continue;
		index_insert_cleanup(index, info);
		info->ii_AmCache = NULL;
		index_close(index, writer->keeps_locks ? NoLock : RowExclusiveLock);
		writer->target->ri_IndexRelationDescs[i] = NULL;
	}
	MemoryContextReset(writer->index_memory);
}

void
writer_close(TableId id, Writer *writer)
{
	if (!writer->reusable)
	{
		ExecResetTupleTable(writer->estate->es_tupleTable, false);
		ExecCloseResultRelations(writer->estate); /* those that triggers opened */
		ExecCloseIndices(writer->target);
		FreeExecutorState(writer->estate);
		return;
	}

	close_indexes(writer);
	ExecClearTuple(writer->scratch);
	if (spares[id] != NULL)
		FreeExecutorState(spares[id]->estate);
	MemoryContextSetParent(writer->estate->es_query_cxt, CacheMemoryContext);
	spares[id] = writer;
}

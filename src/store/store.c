/*
 * store.c
 *		Direct access to the tables of the delivery path.
 *
 * Sending and delivering use the table and index access methods instead of SPI.
 * A queue's statistics are always wrong, and one bad plan would stall it.  SQL
 * also cannot delete a row without waiting for its lock, stop a scan on a
 * condition of our own, or tell when a commit reached the disk.
 *
 * Writes maintain every index, users' too, and are WAL-logged and decoded like
 * any other.  They check no privileges; rules.c has what they do as SQL would.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "store/calls.h"
#include "store/catalog.h"
#include "store/restore.h"
#include "store/rules.h"
#include "store/store.h"
#include "store/writer.h"

#define MAX_BOUNDS 3
#define APPEND_BATCH 64

typedef struct OpenTable
{
	Relation relation;
	Writer *writer;
	Row *fetched;
	BlockNumber blocks; /* known to exist */
	Row **appended;		/* APPEND_BATCH of them */
	int appended_count;
} OpenTable;

typedef struct OpenIndex
{
	Relation relation;
	IndexScanDesc scan;
	Row *row;
	ScanKeyData keys[MAX_BOUNDS];
	ItemPointerData next_place; /* after the row that store_find_in_turn() found last */
	bool found_in_turn;			/* that row followed the one before */
} OpenIndex;

struct Store
{
	Snapshot snapshot;
	uint64 serial;
	bool owns_snapshot;
	Moment moment;
	MemoryContext context;
	List *rows; /* to be released */
	OpenTable tables[NUM_TABLES];
	OpenIndex *indexes[NUM_INDEXES];
};

bool
store_try_lock(void)
{
	for (TableId table = 0; table < NUM_TABLES; table++)
	{
		if (!ConditionalLockRelationOid(catalog_table(table), RowExclusiveLock))
			return false;
	}
	return true;
}

Store *
store_open(Snapshot snapshot)
{
	static uint64 opened = 0;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "vector store", ALLOCSET_DEFAULT_SIZES);
	Store *store = MemoryContextAllocZero(context, sizeof(Store));

	store->snapshot = snapshot;
	store->context = context;
	store->serial = ++opened;
	return store;
}

uint64
store_serial(const Store *store)
{
	return store->serial;
}

Store *
store_open_latest(void)
{
	Snapshot latest = GetLatestSnapshot();
	Moment moment = {latest->snapXactCompletionCount, latest->curcid}; /* which a registered copy lacks */
	Store *store = store_open(RegisterSnapshot(latest));

	store->owns_snapshot = true;
	store->moment = moment;
	return store;
}

Moment
store_moment(const Store *store)
{
	Assert(store->owns_snapshot);
	return store->moment;
}

static OpenTable *
open_table(Store *store, TableId id, LOCKMODE mode)
{
	OpenTable *table = &store->tables[id];

	if (table->relation == NULL)
		table->relation = catalog_open_table(id, mode);
	return table;
}

Store *
store_open_with_past(TableId table)
{
	Store *store = store_open(NULL);
	Relation relation = open_table(store, table, AccessShareLock)->relation;

	store->snapshot = MemoryContextAllocZero(store->context, sizeof(SnapshotData));
	InitNonVacuumableSnapshot(*store->snapshot, GlobalVisTestFor(relation));
	return store;
}

static OpenTable *
open_for_writing(Store *store, TableId id)
{
	OpenTable *table = &store->tables[id];
	MemoryContext caller_context;

	if (table->writer != NULL)
		return table;

	caller_context = MemoryContextSwitchTo(store->context);
	if (table->relation != NULL)
		LockRelation(table->relation, RowExclusiveLock);
	open_table(store, id, RowExclusiveLock);
	table->writer = writer_open(id, table->relation);
	MemoryContextSwitchTo(caller_context);
	return table;
}

/* What follows the write of a row to the table itself.  An insert has no old_row. */
static void
finish_write(Writer *writer, ItemPointer old_row, Row *row, TU_UpdateIndexes which)
{
	MemoryContext caller_context = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));

	if (INDEXES_NEED_UPDATE(which))
	{
		writer_open_indexes(writer, row);
		INSERT_INDEX_TUPLES(writer->target, row, writer->estate, which);
	}
	MemoryContextSwitchTo(caller_context);
	rules_fire_triggers(writer->estate, writer->target, old_row, row);
	ResetPerTupleExprContext(writer->estate);
}

static void
flush_appended(OpenTable *table)
{
	if (table->appended_count == 0)
		return;
	table_multi_insert(table->relation, table->appended, table->appended_count, GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < table->appended_count; i++)
		finish_write(table->writer, NULL, table->appended[i], UPDATE_ALL_INDEXES);
	table->appended_count = 0;
}

void
store_close(Store *store)
{
	for (TableId id = 0; id < NUM_TABLES; id++)
		flush_appended(&store->tables[id]);
	ExecResetTupleTable(store->rows, false);

	for (IndexId id = 0; id < NUM_INDEXES; id++)
	{
		if (store->indexes[id] == NULL)
			continue;
		index_endscan(store->indexes[id]->scan);
		index_close(store->indexes[id]->relation, NoLock);
	}
	for (TableId id = 0; id < NUM_TABLES; id++)
	{
		if (store->tables[id].writer != NULL)
			writer_close(id, store->tables[id].writer);
		if (store->tables[id].relation != NULL)
			table_close(store->tables[id].relation, NoLock);
	}
	if (store->owns_snapshot)
		UnregisterSnapshot(store->snapshot);
	MemoryContextDelete(store->context);
}

static Oid
comparison(Oid family, Oid type, StrategyNumber strategy)
{
	static struct
	{
		Oid family;
		Oid type;
		Oid function;
	} last[BTMaxStrategyNumber + 1];

	if (last[strategy].family != family || last[strategy].type != type)
	{
		last[strategy].function = get_opcode(get_opfamily_member(family, type, type, (int16) strategy));
		last[strategy].family = family;
		last[strategy].type = type;
	}
	return last[strategy].function;
}

static void
prepare_key(const OpenIndex *index, ScanKey key, int column, const Bound *bound)
{
	Relation relation = index->relation;
	Oid function = comparison(relation->rd_opfamily[column], relation->rd_opcintype[column], bound->strategy);

	ScanKeyEntryInitialize(key, 0, (AttrNumber) (column + 1), bound->strategy, InvalidOid,
						   relation->rd_indcollation[column], function, 0);
}

/*
 * A scan with an MVCC snapshot takes part in serializable isolation, and could
 * make the transaction fail.  Any other does not; fetch() then tests each row.
 */
static Snapshot
scan_snapshot(const Store *store)
{
	return IsolationIsSerializable() ? SnapshotAny : store->snapshot;
}

void
store_scan(Store *store, IndexId id, const Bound *bounds, int count)
{
	MemoryContext caller_context = MemoryContextSwitchTo(store->context);
	Relation table = open_table(store, catalog_indexed_table(id), AccessShareLock)->relation;
	OpenIndex *index = store->indexes[id];

	Assert(count <= MAX_BOUNDS);
	if (index == NULL)
	{
		index = store->indexes[id] = palloc0(sizeof(OpenIndex));
		index->relation = catalog_open_index(id);
		index->row = table_slot_create(table, &store->rows);
	}
	if (index->scan == NULL || index->scan->numberOfKeys != count)
	{
		if (index->scan != NULL)
			index_endscan(index->scan);
		index->scan = INDEX_BEGINSCAN(table, index->relation, scan_snapshot(store), count);
	}

	for (int i = 0, column = 0; i < count; i++)
	{
		Assert(catalog_index_key(id, column) != NO_COLUMN);
		if (index->keys[i].sk_strategy != bounds[i].strategy || index->keys[i].sk_attno != column + 1)
			prepare_key(index, &index->keys[i], column, &bounds[i]);
		column += bounds[i].strategy == BTEqualStrategyNumber;
		index->keys[i].sk_flags = bounds[i].value.isnull ? SK_ISNULL | SK_SEARCHNULL : 0;
		index->keys[i].sk_argument = bounds[i].value.value;
	}
	index_rescan(index->scan, index->keys, count, NULL, 0);
	MemoryContextSwitchTo(caller_context);
}

static Row *
fetch(Store *store, IndexId id, ScanDirection direction)
{
	OpenIndex *index = store->indexes[id];

	/* An index scan allocates as it goes, and frees that when it ends. */
	MemoryContext caller_context = MemoryContextSwitchTo(store->context);
	bool found;

	do
		found = index_getnext_slot(index->scan, direction, index->row);
	while (found && index->scan->xs_snapshot != store->snapshot &&
		   !table_tuple_satisfies_snapshot(index->scan->heapRelation, index->row, store->snapshot));
	MemoryContextSwitchTo(caller_context);
	if (!found)
		return NULL;
	slot_getallattrs(index->row);
	return index->row;
}

Row *
store_next(Store *store, IndexId index)
{
	return fetch(store, index, ForwardScanDirection);
}

Row *
store_previous(Store *store, IndexId index)
{
	return fetch(store, index, BackwardScanDirection);
}

Row *
store_find(Store *store, IndexId index, const pg_uuid_t *id)
{
	STORE_SCAN(store, index, EQUALS(PointerGetDatum(id)));
	return store_next(store, index);
}

bool
store_range_is_empty(Store *store, IndexId index)
{
	MemoryContext caller_context = MemoryContextSwitchTo(store->context);
	IndexScanDesc scan = store->indexes[index]->scan;
	bool ignores_killed = scan->ignore_killed_tuples;
	bool is_empty;

	scan->ignore_killed_tuples = false;
	is_empty = index_getnext_tid(scan, ForwardScanDirection) == NULL;
	scan->ignore_killed_tuples = ignores_killed;
	MemoryContextSwitchTo(caller_context);
	return is_empty;
}

/* NULL unless that row is there.  The block must exist. */
static Row *
fetch_at(Store *store, IndexId index, const pg_uuid_t *id, ItemPointer place)
{
	OpenTable *table = &store->tables[catalog_indexed_table(index)];

	if (table->fetched == NULL)
	{
		MemoryContext caller_context = MemoryContextSwitchTo(store->context);

		table->fetched = table_slot_create(table->relation, &store->rows);
		MemoryContextSwitchTo(caller_context);
	}
	if (!table_tuple_fetch_row_version(table->relation, place, store->snapshot, table->fetched))
		return NULL;
	slot_getallattrs(table->fetched);
	return memcmp(row_uuid(table->fetched, catalog_index_key(index, 0)), id, UUID_LEN) == 0 ? table->fetched : NULL;
}

Row *
store_find_again(Store *store, IndexId index, const pg_uuid_t *id, ItemPointer place)
{
	OpenTable *table = open_table(store, catalog_indexed_table(index), AccessShareLock);
	Row *row;

	if (table->blocks == 0)
		table->blocks = RelationGetNumberOfBlocks(table->relation);

	/* The table may have been rewritten since, and the place be gone or another row's. */
	row = ItemPointerGetBlockNumber(place) < table->blocks ? fetch_at(store, index, id, place) : NULL;
	return row != NULL ? row : store_find(store, index, id);
}

/* A wrong guess costs a fifth of a search, so there is none until rows have come in turn.  See also scan_snapshot(). */
Row *
store_find_in_turn(Store *store, IndexId index, const pg_uuid_t *id)
{
	OpenIndex *open = store->indexes[index];
	Row *row = NULL;
	OffsetNumber offset;

	if (open != NULL && open->found_in_turn && !IsolationIsSerializable())
		row = fetch_at(store, index, id, &open->next_place);
	if (row == NULL && (row = store_find(store, index, id)) == NULL)
		return NULL;

	open = store->indexes[index];
	offset = ItemPointerGetOffsetNumber(&row->tts_tid);
	open->found_in_turn = offset == FirstOffsetNumber || offset == ItemPointerGetOffsetNumberNoCheck(&open->next_place);
	ItemPointerSet(&open->next_place, ItemPointerGetBlockNumber(&row->tts_tid), OffsetNumberNext(offset));
	return row;
}

Row *
store_row_of(Store *store, TableId table, Datum record)
{
	TupleDesc shape = RelationGetDescr(open_table(store, table, AccessShareLock)->relation);
	HeapTupleHeader value = DatumGetHeapTupleHeader(record);
	Row *row = ExecAllocTableSlot(&store->rows, shape, &TTSOpsVirtual);

	if (HeapTupleHeaderGetTypeId(value) != shape->tdtypeid)
		catalog_report_mismatch(format_type_be(HeapTupleHeaderGetTypeId(value)));
	ExecStoreHeapTupleDatum(PointerGetDatum(value), row);
	return row;
}

Row *
store_new_row(Store *store, TableId table)
{
	Row *row = open_for_writing(store, table)->writer->scratch;

	rules_clear_row(row);
	return row;
}

Row *
store_copy_row(Store *store, TableId table, Row *original)
{
	Row *row = store_new_row(store, table);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		row->tts_isnull[i] = original->tts_isnull[i];
		row->tts_values[i] = original->tts_isnull[i] ? 0 : original->tts_values[i];
	}
	return row;
}

void
store_insert(Store *store, TableId id, Row *row)
{
	OpenTable *table = open_for_writing(store, id);
	HeapTuple tuple;

	/* Not through the table access method, which would copy every value twice. */
	rules_complete_row(table->writer->estate, table->writer->target, row);
	tuple = writer_form_tuple(table->writer, row);
	simple_heap_insert(table->relation, tuple);
	row->tts_tid = tuple->t_self;
	row->tts_tableOid = RelationGetRelid(table->relation);
	heap_freetuple(tuple);
	finish_write(table->writer, NULL, row, UPDATE_ALL_INDEXES);
}

void
store_append(Store *store, TableId id, Row *row)
{
	OpenTable *table = open_for_writing(store, id);
	MemoryContext caller_context = MemoryContextSwitchTo(store->context);
	Row **place;

	if (table->appended == NULL)
		table->appended = palloc0(APPEND_BATCH * sizeof(Row *));
	place = &table->appended[table->appended_count++];
	if (*place == NULL)
		*place = ExecAllocTableSlot(&store->rows, RelationGetDescr(table->relation), &TTSOpsHeapTuple);
	rules_complete_row(table->writer->estate, table->writer->target, row);
	ExecStoreHeapTuple(writer_form_tuple(table->writer, row), *place, true);
	MemoryContextSwitchTo(caller_context);
	if (table->appended_count == APPEND_BATCH)
		flush_appended(table);
}

/* Once a trigger or an SQL function has started a new command, writing a row twice would be an error. */
static bool
was_written_already(Store *store, Row *row)
{
	return GetCurrentCommandId(false) != store->snapshot->curcid && store_row_is_contended(row);
}

bool
store_update(Store *store, TableId id, Row *old_row, Row *new_row)
{
	OpenTable *table = open_for_writing(store, id);
	TM_FailureData failure;
	LockTupleMode lock_mode;
	TU_UpdateIndexes which;

	rules_complete_row(table->writer->estate, table->writer->target, new_row);
	if (was_written_already(store, old_row) ||
		table_tuple_update(table->relation, &old_row->tts_tid, new_row, GetCurrentCommandId(true), store->snapshot,
						   InvalidSnapshot, false, &failure, &lock_mode, &which) != TM_Ok)
		return false;
	finish_write(table->writer, &old_row->tts_tid, new_row, which);
	return true;
}

bool
store_delete(Store *store, TableId id, Row *row)
{
	OpenTable *table = open_for_writing(store, id);
	TM_FailureData failure;

	if (was_written_already(store, row) ||
		table_tuple_delete(table->relation, &row->tts_tid, GetCurrentCommandId(true), store->snapshot, InvalidSnapshot,
						   false, &failure, false) != TM_Ok)
		return false;
	rules_fire_triggers(table->writer->estate, table->writer->target, &row->tts_tid, NULL);
	return true;
}

static TM_Result
change_of(Row *row)
{
	BufferHeapTupleTableSlot *slot = (BufferHeapTupleTableSlot *) row;
	TM_Result result;

	LockBuffer(slot->buffer, BUFFER_LOCK_SHARE);
	result = HeapTupleSatisfiesUpdate(slot->base.tuple, GetCurrentCommandId(false), slot->buffer);
	LockBuffer(slot->buffer, BUFFER_LOCK_UNLOCK);
	return result;
}

bool
store_row_is_contended(Row *row)
{
	return change_of(row) != TM_Ok;
}

bool
store_row_is_changed_by_another(Row *row)
{
	TM_Result change = change_of(row);

	return change == TM_BeingModified || change == TM_Updated || change == TM_Deleted;
}

bool
store_row_is_own(Row *row)
{
	return TransactionIdIsCurrentTransactionId(
		HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, NULL)->t_data));
}

bool
store_row_is_past(Row *row)
{
	BufferHeapTupleTableSlot *slot = (BufferHeapTupleTableSlot *) row;
	TransactionId dead_after;
	HTSV_Result result;

	LockBuffer(slot->buffer, BUFFER_LOCK_SHARE);
	result = HeapTupleSatisfiesVacuumHorizon(slot->base.tuple, slot->buffer, &dead_after);
	LockBuffer(slot->buffer, BUFFER_LOCK_UNLOCK);
	return result == HEAPTUPLE_DEAD || result == HEAPTUPLE_RECENTLY_DEAD;
}

XLogRecPtr
store_row_commit_lsn(Row *row)
{
	static TransactionId last_xid = InvalidTransactionId;
	static XLogRecPtr last_lsn = InvalidXLogRecPtr;
	TransactionId xid = HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, NULL)->t_data);

	if (xid != last_xid)
	{
		last_lsn = TransactionIdGetCommitLSN(xid);
		last_xid = xid;
	}
	return last_lsn;
}

int64
store_this_database(void)
{
	int64 *identity = catalog_cached_identity();

	if (*identity == 0)
	{
		int64 restore = restore_mark();

		if (restore == 0 && catalog_is_current())
			restore = DatumGetInt64(CALL_SQL0(noted_restore).value);
		*identity = DatumGetInt64(CALL_SQL0(token).value) ^ MyDatabaseId ^ restore;
	}
	return *identity;
}

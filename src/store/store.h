/*
 * store.h
 *		Direct access to the tables of the delivery path.
 */
#ifndef VECTOR_STORE_H
#define VECTOR_STORE_H

#include "access/stratnum.h"
#include "access/xlogdefs.h"
#include "executor/tuptable.h"
#include "utils/snapshot.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "store/catalog.h"
#include "store/values.h"

typedef struct Store Store;
typedef TupleTableSlot Row;

/* While no transaction ends and this one starts no command, a new snapshot sees the same rows as the last. */
typedef struct Moment
{
	uint64 transactions_ended;
	CommandId command;
} Moment;

/* A condition on an index's column.  A scan's go to the columns in turn, moving on after each EQUALS. */
typedef struct Bound
{
	StrategyNumber strategy;
	NullableDatum value; /* null, with EQUALS, finds nulls */
} Bound;

#define EQUALS(datum) ((Bound){BTEqualStrategyNumber, {(datum), false}})
#define ABOVE(datum) ((Bound){BTGreaterStrategyNumber, {(datum), false}})
#define BELOW(datum) ((Bound){BTLessStrategyNumber, {(datum), false}})
#define AT_LEAST(datum) ((Bound){BTGreaterEqualStrategyNumber, {(datum), false}})

#define STORE_SCAN(store, index, ...)                                                                                  \
	store_scan(store, index, (Bound[]){__VA_ARGS__}, lengthof(((Bound[]){__VA_ARGS__})))

/* What this database writes in the columns made_in. */
extern int64 store_this_database(void);

/* Lock every table without waiting.  False if DDL holds one. */
extern bool store_try_lock(void);

/* Reads see the snapshot, and so none of the store's own writes.  Close it before the transaction ends. */
extern Store *store_open(Snapshot snapshot);
extern void store_close(Store *store);

/* Reads see all that has committed by now, at any isolation level. */
extern Store *store_open_latest(void);
extern Moment store_moment(const Store *store);

/* No two stores of a process have the same. */
extern uint64 store_serial(const Store *store);

/* Reads see every version of the table's rows that vacuum must keep, committed or not. */
extern Store *store_open_with_past(TableId table);

/* Each index has one scan.  The row it returns is valid until that scan moves or starts again. */
extern void store_scan(Store *store, IndexId id, const Bound *bounds, int count);
extern Row *store_next(Store *store, IndexId index);
extern Row *store_previous(Store *store, IndexId index);
extern Row *store_find(Store *store, IndexId index, const pg_uuid_t *id);

/* Whether the scan's range lacks even the index entry of a dead row.  That takes one descent, and uses the scan up. */
extern bool store_range_is_empty(Store *store, IndexId index);

/* store_find() for a row that was at that place in an earlier transaction.  If it still is, no index is read. */
extern Row *store_find_again(Store *store, IndexId index, const pg_uuid_t *id, ItemPointer place);

/* store_find() for one of a series of rows that were often written one after another.  Then no index is read. */
extern Row *store_find_in_turn(Store *store, IndexId index, const pg_uuid_t *id);

/* A value of the table's row type, which need not be stored, as a row to read. */
extern Row *store_row_of(Store *store, TableId table, Datum record);

/* A row to fill in and write: empty, or a copy of another.  Columns left out get their defaults.  Valid until the next
 * for that table. */
extern Row *store_new_row(Store *store, TableId table);
extern Row *store_copy_row(Store *store, TableId table, Row *original);
extern void store_insert(Store *store, TableId id, Row *row);

/* Insert later, with others in one WAL record, and at the latest in store_close(). */
extern void store_append(Store *store, TableId id, Row *row);

/* These never wait.  They return false if another transaction has changed or locked the row. */
extern bool store_update(Store *store, TableId id, Row *old_row, Row *new_row);
extern bool store_delete(Store *store, TableId id, Row *row);

/* Whether another transaction is changing the row, or has since the snapshot. */
extern bool store_row_is_contended(Row *row);

/* The same, where this transaction's own changes do not count. */
extern bool store_row_is_changed_by_another(Row *row);

/* Whether this transaction wrote this version of the row. */
extern bool store_row_is_own(Row *row);

/* Whether no snapshot that is taken from now on can see this version of the row. */
extern bool store_row_is_past(Row *row);

/* How far the WAL must be flushed before no crash can take the row back. */
extern XLogRecPtr store_row_commit_lsn(Row *row);

static inline bool
moment_equals(Moment a, Moment b)
{
	return a.transactions_ended == b.transactions_ended && a.command == b.command;
}

static inline bool
row_is_null(const Row *row, ColumnId column)
{
	return catalog_positions[column] == COLUMN_ABSENT || row->tts_isnull[catalog_positions[column]];
}

static inline Datum
row_datum(const Row *row, ColumnId column)
{
	return row_is_null(row, column) ? (Datum) 0 : row->tts_values[catalog_positions[column]];
}

static inline NullableDatum
row_nullable(const Row *row, ColumnId column)
{
	return (NullableDatum){row_datum(row, column), row_is_null(row, column)};
}

static inline pg_uuid_t *
row_uuid(const Row *row, ColumnId column)
{
	return DatumGetUUIDP(row_datum(row, column));
}

static inline int32
row_int(const Row *row, ColumnId column)
{
	return DatumGetInt32(row_datum(row, column));
}

/* Null reads as -infinity. */
static inline TimestampTz
row_time(const Row *row, ColumnId column)
{
	return row_is_null(row, column) ? DT_NOBEGIN : DatumGetTimestampTz(row_datum(row, column));
}

/* Null reads as empty. */
static inline Span
row_text(const Row *row, ColumnId column)
{
	return row_is_null(row, column) ? span_of("") : value_text(row_datum(row, column));
}

/* Whether it came by a restore, a copy or replication. */
static inline bool
row_is_foreign(const Row *row, ColumnId made_in_column)
{
	return DatumGetInt64(row_datum(row, made_in_column)) != store_this_database();
}

static inline bool
row_is_parked(const Row *delivery)
{
	return row_time(delivery, QUEUE_DUE_AT) >= DUE_PARKED;
}

static inline bool
row_is_leased(const Row *delivery)
{
	return row_time(delivery, QUEUE_DUE_AT) >= DUE_LEASED && !row_is_parked(delivery);
}

static inline bool
row_fetches(const Row *endpoint)
{
	return text_equals(row_text(endpoint, ENDPOINT_URL), span_of(URL_POLL));
}

static inline void
row_set_nullable(Row *row, ColumnId column, NullableDatum value)
{
	if (catalog_positions[column] == COLUMN_ABSENT)
		return;
	row->tts_values[catalog_positions[column]] = value.isnull ? (Datum) 0 : value.value;
	row->tts_isnull[catalog_positions[column]] = value.isnull;
}

static inline void
row_set(Row *row, ColumnId column, Datum value)
{
	row_set_nullable(row, column, (NullableDatum){value, false});
}

#endif

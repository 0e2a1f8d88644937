/*
 * catalog.h
 *		Finding the extension, and its tables, columns and indexes, in the current database.
 */
#ifndef VECTOR_CATALOG_H
#define VECTOR_CATALOG_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "store/contract.h"

#define COLUMN_ABSENT (-1)

/* Where each column is in its table's rows, counting from 0.  Valid while the table is open. */
extern int16 catalog_positions[NUM_COLUMNS];

/* The OIDs of the extension and its private schema, or InvalidOid if this database does not have it. */
extern Oid catalog_extension(void);
extern Oid catalog_schema(void);

/* Keep DROP EXTENSION out until the transaction ends.  False if it is gone, or busy and wait is false. */
extern bool catalog_lock(bool wait);

/* Whether the tables are of the library's version.  They are not between a restart and ALTER EXTENSION UPDATE. */
extern bool catalog_is_current(void);

/*
 * Keep ALTER EXTENSION UPDATE out until the transaction ends, so that a sender
 * meets one version throughout.  The update locks the same table first.
 * That is messages, and a caller that will write to it saves a lock by saying so.
 */
extern void catalog_hold_version(LOCKMODE mode);

/* The OID of any relation in vector_internal. */
extern Oid catalog_relation(const char *name);
extern Oid catalog_table(TableId id);

/* These lock, open, and check against the contract.  An index's table must be open. */
extern Relation catalog_open_table(TableId id, LOCKMODE mode);
extern Relation catalog_open_index(IndexId id);

extern TableId catalog_indexed_table(IndexId id);

/* An index's nth key column, counting from 0. */
extern ColumnId catalog_index_key(IndexId id, int n);

/* Raise the error for an object that breaks the contract. */
extern void catalog_report_mismatch(const char *name) __attribute__((noreturn));

/* Where store_this_database() keeps its answer.  It is zeroed along with the other lookups. */
extern int64 *catalog_cached_identity(void);

#endif

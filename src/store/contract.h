/*
 * contract.h
 *		Names for the items of contract.def, and for the values that C and SQL both store.
 */
#ifndef VECTOR_CONTRACT_H
#define VECTOR_CONTRACT_H

#define SCHEMA_NAME "vector_internal"

typedef enum TableId
{
#define TABLE(id, name) TABLE_##id,
#include "store/contract.def"
	NUM_TABLES
} TableId;

typedef enum ColumnId
{
	NO_COLUMN,
#define COLUMN(table, id, name, type) id,
#include "store/contract.def"
	NUM_COLUMNS
} ColumnId;

typedef enum IndexId
{
#define INDEX(table, id, ...) id,
#include "store/contract.def"
	NUM_INDEXES
} IndexId;

typedef enum FunctionId
{
#define FUNCTION(name, ...) SQL_##name,
#include "store/contract.def"
	NUM_FUNCTIONS
} FunctionId;

/* The values of messages.kind.  SQL gets them from vector_internal.kind(). */
#define KIND_WEBHOOK 'w'
#define KIND_TEST 't'
#define KIND_PUBLISH 'p'
#define KIND_CALL 'c'
#define KIND_ALERT 'a'

/* Values of history.error for cancelled deliveries. */
#define REASON_DISABLED "the endpoint was disabled"
#define REASON_DELETED "the endpoint was deleted"

/* How history.error begins for a delivery that failed without an attempt. */
#define REASON_UNBUILT "the request could not be built: "

/* The URL of an endpoint that fetches its deliveries. */
#define URL_POLL "poll"

/*
 * The special values of queue.due_at.  A poller has a row until its due_at less
 * DUE_LEASED.  From DUE_PARKED on, in the year 287,000, rows wait behind their ordering key.
 */
#define DUE_TEST DT_NOBEGIN
#define DUE_LEASED INT64CONST(8000000000000000000)
#define DUE_PARKED INT64CONST(9000000000000000000)

#endif

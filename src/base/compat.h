/*
 * compat.h
 *		Everything that differs between the supported versions of PostgreSQL.
 */
#ifndef VECTOR_COMPAT_H
#define VECTOR_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "PostgreSQL 15 or later is required"
#endif

#include "fmgr.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
/* The library hides its symbols, and 15's macro exports only the information record. */
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(function)                                                                                  \
	extern PGDLLEXPORT Datum function(PG_FUNCTION_ARGS);                                                               \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##function(void);                                               \
	const Pg_finfo_record *pg_finfo_##function(void)                                                                   \
	{                                                                                                                  \
		static const Pg_finfo_record record = {1};                                                                     \
		return &record;                                                                                                \
	}                                                                                                                  \
	extern int no_such_variable
#endif

/* An update counts as an insertion here, which only forgoes a hint that the key is unchanged. */
#if PG_VERSION_NUM < 160000
#define TU_UpdateIndexes bool
#define UPDATE_ALL_INDEXES true
#define INDEXES_NEED_UPDATE(which) (which)
#define INSERT_INDEX_TUPLES(info, slot, estate, which)                                                                 \
	ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL)
#define FUNCTION_ACLCHECK(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define GUC_EXTRA_ALLOC(size) malloc(size)
#else
#define UPDATE_ALL_INDEXES TU_All
#define INDEXES_NEED_UPDATE(which) ((which) != TU_None)
#define INSERT_INDEX_TUPLES(info, slot, estate, which)                                                                 \
	ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL, (which) == TU_Summarizing)
#define FUNCTION_ACLCHECK(function, role) object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define GUC_EXTRA_ALLOC(size) guc_malloc(LOG, size)
#endif

#if PG_VERSION_NUM >= 170000
#define HAVE_TRANSACTION_TIMEOUT
#define LASTING_WAIT_EVENT_SET NULL
#define WAIT_EVENT_NAMED(name)                                                                                         \
	__extension__({                                                                                                    \
		static uint32 event;                                                                                           \
		event != 0 ? event : (event = WaitEventExtensionNew(name));                                                    \
	})
#else
/* An extension cannot name its wait events before 17. */
#define WAIT_EVENT_NAMED(name) PG_WAIT_EXTENSION
#define TransamVariables ShmemVariableCache
#define LASTING_WAIT_EVENT_SET TopMemoryContext
#define index_insert_cleanup(index, info) ((void) 0)
#endif

#if PG_VERSION_NUM >= 160000
#define CONVERT_REGEX_FLAGS(flags, result) jspConvertRegexFlags(flags, result, NULL)
#else
#define CONVERT_REGEX_FLAGS(flags, result) (*(result) = jspConvertRegexFlags(flags))
#endif

/* 17 added methods to jsonpath. */
#if PG_VERSION_NUM >= 170000
#define JSONPATH_TAKES_PRECISION_AND_SCALE(type) ((type) == jpiDecimal)
#define JSONPATH_TAKES_PRECISION(type) ((type) >= jpiTime && (type) <= jpiTimestampTz)
#define JSONPATH_MAKES_DATETIME(type) ((type) == jpiDatetime || (type) == jpiDate || JSONPATH_TAKES_PRECISION(type))
#define JSONPATH_MAKES_STRING(type) ((type) == jpiStringFunc)
#else
#define JSONPATH_TAKES_PRECISION_AND_SCALE(type) false
#define JSONPATH_TAKES_PRECISION(type) false
#define JSONPATH_MAKES_DATETIME(type) ((type) == jpiDatetime)
#define JSONPATH_MAKES_STRING(type) false
#endif

#if PG_VERSION_NUM < 180000
#define INDEX_BEGINSCAN(heap, index, snapshot, nkeys) index_beginscan(heap, index, snapshot, nkeys, 0)
#else
#define INDEX_BEGINSCAN(heap, index, snapshot, nkeys) index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#endif

#endif

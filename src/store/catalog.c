/*
 * catalog.c
 *		Finding the extension, and its tables, columns and indexes, in the current database.
 *
 * Reading a column as the wrong type would crash the server, so a table is
 * checked against contract.def under its lock, before any row of it is read.
 * Each process keeps what it found until an invalidation says otherwise.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/pg_am.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_language.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "store/catalog.h"

#define MAX_INDEX_KEYS 4

static const char *const table_names[NUM_TABLES] = {
#define TABLE(id, name) name,
#include "store/contract.def"
};

static const struct
{
	const char *name;
	TableId table;
	Oid type;
	bool is_new;
} columns[NUM_COLUMNS] = {
#define COLUMN(table, id, name, type) [id] = {name, TABLE_##table, type, false},
#define NEW_COLUMN(table, id, name, type) [id] = {name, TABLE_##table, type, true},
#include "store/contract.def"
};

static const struct
{
	const char *name;
	TableId table;
	ColumnId keys[MAX_INDEX_KEYS + 1]; /* ends with NO_COLUMN */
} indexes[NUM_INDEXES] = {
#define INDEX(table, id, name, ...) {name, TABLE_##table, {__VA_ARGS__}},
#include "store/contract.def"
};

int16 catalog_positions[NUM_COLUMNS];

/* Zero stands for "not looked up yet". */
static struct
{
	Oid schema;
	Oid extension;
	bool is_current;
	Oid tables[NUM_TABLES];
	bool checked[NUM_TABLES];
	Oid indexes[NUM_INDEXES]; /* once checked */
	int64 this_database;
} cache;

static void
forget_everything(Datum unused, int cache_id, uint32 hash)
{
	memset(&cache, 0, sizeof(cache));
}

static void
forget_relation(Datum unused, Oid relation)
{
	for (int i = 0; i < NUM_TABLES; i++)
	{
		if (relation == InvalidOid || relation == cache.tables[i])
		{
			cache.tables[i] = InvalidOid;
			cache.checked[i] = false;
		}
	}
	for (int i = 0; i < NUM_INDEXES; i++)
	{
		if (relation == InvalidOid || relation == cache.indexes[i] || !cache.checked[indexes[i].table])
			cache.indexes[i] = InvalidOid;
	}
}

/*
 * Workers run the schema's functions as a superuser, and anyone can make a
 * schema of that name.  But only a superuser can write a function in C, so the
 * schema is ours if it has the same owner as one.
 */
static Oid
find_extension(Oid *schema)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(SCHEMA_NAME));
	Oid function = InvalidOid;
	Form_pg_proc marker;
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	*schema = ((Form_pg_namespace) GETSTRUCT(tuple))->oid;
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);

	tuple = SearchSysCache3(PROCNAMEARGSNSP, CStringGetDatum("library_version"),
							PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(*schema));
	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	marker = (Form_pg_proc) GETSTRUCT(tuple);
	if (marker->prolang == ClanguageId && marker->proowner == owner)
		function = marker->oid;
	ReleaseSysCache(tuple);

	return OidIsValid(function) ? getExtensionOfObject(ProcedureRelationId, function) : InvalidOid;
}

Oid
catalog_extension(void)
{
	static bool registered = false;

	if (!registered)
	{
		CacheRegisterSyscacheCallback(NAMESPACEOID, forget_everything, 0);
		CacheRegisterRelcacheCallback(forget_relation, 0);
		registered = true;
	}
	if (!OidIsValid(cache.extension))
	{
		Oid schema = InvalidOid;

		cache.extension = find_extension(&schema);
		cache.schema = schema;
	}
	return cache.extension;
}

Oid
catalog_schema(void)
{
	return OidIsValid(catalog_extension()) ? cache.schema : InvalidOid;
}

void
catalog_report_mismatch(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s.%s is not what version %s of vector_webhooks expects", SCHEMA_NAME, name, VECTOR_VERSION),
			errhint("Run ALTER EXTENSION ... UPDATE, and restart the server if its library was replaced."));
}

bool
catalog_lock(bool wait)
{
	Oid extension = catalog_extension();
	LockAcquireResult result;
	LOCKTAG tag;

	if (!OidIsValid(extension))
		return false;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, extension, 0);
	result = LockAcquire(&tag, AccessShareLock, false, !wait);
	if (result == LOCKACQUIRE_OK)
		AcceptInvalidationMessages();
	return result != LOCKACQUIRE_NOT_AVAIL && catalog_extension() == extension;
}

/* No invalidation tells of a change to pg_extension, so only the answer that cannot change is kept. */
bool
catalog_is_current(void)
{
	Relation catalog;
	SysScanDesc scan;
	ScanKeyData key;
	HeapTuple tuple;
	bool is_current = false;

	if (cache.is_current)
		return true;

	ScanKeyInit(&key, Anum_pg_extension_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog_extension()));
	catalog = table_open(ExtensionRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, ExtensionOidIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		bool is_null;
		Datum version = heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &is_null);

		is_current = strcmp(TextDatumGetCString(version), VECTOR_VERSION) == 0;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return cache.is_current = is_current;
}

void
catalog_hold_version(LOCKMODE mode)
{
	LockRelationOid(catalog_table(TABLE_MESSAGES), mode);
}

Oid
catalog_relation(const char *name)
{
	Oid relation = get_relname_relid(name, catalog_schema());

	if (!OidIsValid(relation))
		catalog_report_mismatch(name);
	return relation;
}

Oid
catalog_table(TableId id)
{
	if (!OidIsValid(cache.tables[id]))
		cache.tables[id] = catalog_relation(table_names[id]);
	return cache.tables[id];
}

static int16
find_column(TupleDesc shape, ColumnId id)
{
	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(shape, i);

		if (attribute->atttypid == columns[id].type && namestrcmp(&attribute->attname, columns[id].name) == 0)
			return (int16) i;
	}
	if (!columns[id].is_new || catalog_is_current())
		catalog_report_mismatch(psprintf("%s.%s", table_names[columns[id].table], columns[id].name));
	return COLUMN_ABSENT;
}

Relation
catalog_open_table(TableId id, LOCKMODE mode)
{
	Relation table = table_open(catalog_table(id), mode);

	if (cache.checked[id] && cache.tables[id] == RelationGetRelid(table))
		return table;

	if (table->rd_rel->relkind != RELKIND_RELATION || table->rd_tableam != GetHeapamTableAmRoutine())
		catalog_report_mismatch(table_names[id]);
	for (ColumnId column = NO_COLUMN + 1; column < NUM_COLUMNS; column++)
	{
		if (columns[column].table == id)
			catalog_positions[column] = find_column(RelationGetDescr(table), column);
	}
	cache.tables[id] = RelationGetRelid(table);
	cache.checked[id] = true;
	return table;
}

static bool
index_fits(IndexId id, Relation index)
{
	const ColumnId *keys = indexes[id].keys;

	if (index->rd_rel->relam != BTREE_AM_OID || index->rd_index->indrelid != catalog_table(indexes[id].table))
		return false;
	for (int i = 0; keys[i] != NO_COLUMN; i++)
	{
		if (i >= index->rd_index->indnkeyatts || index->rd_index->indkey.values[i] != catalog_positions[keys[i]] + 1)
			return false;
	}
	return true;
}

/* REINDEX CONCURRENTLY gives an index a new OID, which is why its table must be locked first. */
Relation
catalog_open_index(IndexId id)
{
	Relation index;

	if (OidIsValid(cache.indexes[id]))
		return index_open(cache.indexes[id], AccessShareLock);

	index = index_open(catalog_relation(indexes[id].name), AccessShareLock);
	if (!index_fits(id, index))
		catalog_report_mismatch(indexes[id].name);
	cache.indexes[id] = RelationGetRelid(index);
	return index;
}

TableId
catalog_indexed_table(IndexId id)
{
	return indexes[id].table;
}

ColumnId
catalog_index_key(IndexId id, int n)
{
	return indexes[id].keys[n];
}

int64 *
catalog_cached_identity(void)
{
	return &cache.this_database;
}

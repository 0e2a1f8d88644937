/*
 * feature_table.c
 *		Reading the definitions of features.
 *
 * Each backend caches them, so that a call touches no table.  The cache is
 * emptied by relcache invalidations of the features table, which PostgreSQL
 * delivers at commit, at COMMIT PREPARED, on rollback and to standbys.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "features/feature_table.h"
#include "store/calls.h"
#include "store/catalog.h"
#include "store/store.h"

#define CACHED_NAME_SIZE 128

typedef struct CacheEntry
{
	char name[CACHED_NAME_SIZE];
	FeatureDefinition definition;
} CacheEntry;

static HTAB *cache;
static Oid cached_table;
static bool cache_is_stale;

/* A copy of the row with that key, or NULL.  Without a snapshot it takes a new one, at any isolation level. */
static Row *
fetch_row(IndexId id, RegProcedure equality, Datum value, Snapshot snapshot)
{
	Relation table = catalog_open_table(catalog_indexed_table(id), AccessShareLock);
	Relation index = catalog_open_index(id);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Row *row = NULL;

	ScanKeyInit(&key, index->rd_index->indkey.values[0], BTEqualStrategyNumber, equality, value);
	scan = systable_beginscan(table, RelationGetRelid(index), true, snapshot, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		row = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(table)), &TTSOpsHeapTuple);
		slot_getallattrs(ExecStoreHeapTuple(heap_copytuple(tuple), row, false));
	}
	systable_endscan(scan);
	index_close(index, AccessShareLock);
	table_close(table, AccessShareLock);
	return row;
}

static void
read_errors(ArrayType *array, FeatureDefinition *definition)
{
	Datum *codes;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &codes, NULL, &count);
	definition->num_errors = Min(count, MAX_COUNTED_ERRORS);
	for (int i = 0; i < definition->num_errors; i++)
	{
		const char *code = psprintf("%s00000", TextDatumGetCString(codes[i]));

		definition->errors[i] = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	}
}

static bool
read_definition(const char *name, FeatureDefinition *definition)
{
	Datum clean_name = CALL_SQL(trim_pasted, ARG_TEXT(name)).value;
	Row *row = fetch_row(FEATURES_BY_NAME, F_TEXTEQ, clean_name, NULL);
	Feature *feature = &definition->feature;
	const pg_uuid_t *generation = row != NULL ? row_uuid(row, FEATURES_GENERATION) : NULL;
	const Interval *cooldown;
	Row *trip;

	if (generation == NULL)
		return false;

	*definition = (FeatureDefinition){0};
	feature->generation = *generation;
	feature->rules.sample = DatumGetInt32(row_datum(row, FEATURES_SAMPLE));
	feature->rules.minimum = DatumGetInt32(row_datum(row, FEATURES_MINIMUM));
	feature->rules.threshold = DatumGetFloat8(row_datum(row, FEATURES_THRESHOLD));
	if ((cooldown = DatumGetIntervalP(row_datum(row, FEATURES_COOLDOWN))) != NULL)
		feature->rules.cooldown = value_microseconds(cooldown);
	if (!row_is_null(row, FEATURES_ERRORS))
		read_errors(DatumGetArrayTypeP(row_datum(row, FEATURES_ERRORS)), definition);

	trip = fetch_row(TRIPS_BY_GENERATION, F_UUID_EQ, PointerGetDatum(generation), NULL);
	if (trip != NULL)
		feature->stored_trip = DatumGetTimestampTz(row_datum(trip, TRIPS_TRIPPED_AT));
	return true;
}

static void
handle_invalidation(Datum argument, Oid relation)
{
	if (!OidIsValid(relation) || relation == cached_table)
		cache_is_stale = true;
}

static void
refresh_cache(void)
{
	static bool registered;
	HASHCTL info = {.keysize = CACHED_NAME_SIZE, .entrysize = sizeof(CacheEntry)};

	if (!registered)
		CacheRegisterRelcacheCallback(handle_invalidation, (Datum) 0);
	registered = true;

	/* A long transaction hears of a reset too. */
	AcceptInvalidationMessages();
	if (cache != NULL && !cache_is_stale)
		return;

	hash_destroy(cache);
	cache = NULL;
	cache_is_stale = false;
	cached_table = catalog_table(TABLE_FEATURES);
	cache = hash_create("vector feature definitions", 16, &info, HASH_ELEM | HASH_STRINGS);
}

bool
feature_table_find(const char *name, FeatureDefinition *definition)
{
	bool fits = strlen(name) < CACHED_NAME_SIZE;
	CacheEntry *entry;

	refresh_cache();
	if (fits && (entry = hash_search(cache, name, HASH_FIND, NULL)) != NULL)
	{
		*definition = entry->definition;
		return true;
	}

	/* An invalidation that arrives during the read leaves the cache stale, for the next call to
	 * empty. */
	if (!read_definition(name, definition))
		return false;
	if (fits)
		((CacheEntry *) hash_search(cache, name, HASH_ENTER, NULL))->definition = *definition;
	return true;
}

void
feature_table_invalidate(void)
{
	CacheInvalidateRelcacheByRelid(catalog_table(TABLE_FEATURES));
}

void
feature_table_sweep(void)
{
	FeatureCounters *counters;
	int count = features_list(&counters);
	SnapshotData uncommitted;

	InitDirtySnapshot(uncommitted);
	for (int i = 0; i < count; i++)
	{
		Datum key = UUIDPGetDatum(&counters[i].generation);

		/* A dirty scan alone could miss a row that is being updated. */
		if (fetch_row(FEATURES_BY_GENERATION, F_UUID_EQ, key, NULL) == NULL &&
			fetch_row(FEATURES_BY_GENERATION, F_UUID_EQ, key, &uncommitted) == NULL)
			features_forget(&counters[i].generation);
	}
}

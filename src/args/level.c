/*
 * level.c
 *		Whether the current user has a level that includes a public function or view.
 *
 * The rules are in sql/extension/access/levels.sql.  Every send asks, so each process remembers
 * who was let in where, until any role, membership or function's privileges change.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "args/level.h"
#include "base/compat.h"
#include "store/calls.h"
#include "store/catalog.h"

typedef struct Use
{
	Oid role;
	NameData object;
} Use;

typedef struct Admission
{
	Use use;
	uint64 generation;
} Admission;

static uint64 generation;

PG_FUNCTION_INFO_V1(vector_webhooks_may_use);

static void
forget_admissions(Datum unused, int cache_id, uint32 hash)
{
	generation++;
}

static HTAB *
admissions(void)
{
	static HTAB *table;

	if (table == NULL)
	{
		HASHCTL options = {.keysize = sizeof(Use), .entrysize = sizeof(Admission)};

		table = hash_create("vector admissions", 16, &options, HASH_ELEM | HASH_BLOBS);
		CacheRegisterSyscacheCallback(PROCOID, forget_admissions, 0);
		CacheRegisterSyscacheCallback(AUTHOID, forget_admissions, 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_admissions, 0);
	}
	return table;
}

bool
level_allows(const char *object)
{
	static Admission *last;
	Use use = {.role = GetUserId()};
	uint64 asked_in = generation;
	Admission *admission;

	if (superuser())
		return true;
	namestrcpy(&use.object, object);
	if (last == NULL || memcmp(&last->use, &use, sizeof(Use)) != 0)
		last = hash_search(admissions(), &use, HASH_FIND, NULL);
	admission = last;
	if (admission != NULL && admission->generation == asked_in)
		return true;

	/* Until ALTER EXTENSION UPDATE, privileges alone decide. */
	if (!catalog_is_current())
		return true;
	if (!DatumGetBool(CALL_SQL(level_includes, ARG(ObjectIdGetDatum(use.role)), ARG_TEXT(object)).value))
		return false;
	admission = hash_search(admissions(), &use, HASH_ENTER, NULL);
	admission->generation = asked_in;
	return true;
}

void
level_require(const char *function)
{
	if (!level_allows(function))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("permission denied for function %s", function),
				errdetail("Role \"%s\" has no level that includes it.", GetUserNameFromId(GetUserId(), false)),
				errhint("Give the role a level with vector_grant."));
}

Datum
vector_webhooks_may_use(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(level_allows(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/*
 * identity.c
 *		Ids, stored codes, and the identity of the database and the library, for SQL.
 */
#include "postgres.h"

#include "store/ids.h"
#include "store/store.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_library_version);
PG_FUNCTION_INFO_V1(vector_webhooks_this_database);
PG_FUNCTION_INFO_V1(vector_webhooks_new_id);
PG_FUNCTION_INFO_V1(vector_webhooks_id_floor);
PG_FUNCTION_INFO_V1(vector_webhooks_id_time);
PG_FUNCTION_INFO_V1(vector_webhooks_kind);

static Datum
id_datum(pg_uuid_t id)
{
	return PointerGetDatum(memcpy(palloc(sizeof(id)), &id, sizeof(id)));
}

Datum
vector_webhooks_library_version(PG_FUNCTION_ARGS)
{
	return CStringGetTextDatum(VECTOR_VERSION);
}

Datum
vector_webhooks_this_database(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(store_this_database());
}

Datum
vector_webhooks_new_id(PG_FUNCTION_ARGS)
{
	return id_datum(id_generate());
}

Datum
vector_webhooks_id_floor(PG_FUNCTION_ARGS)
{
	return id_datum(id_floor(PG_GETARG_TIMESTAMPTZ(0)));
}

Datum
vector_webhooks_id_time(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(id_time(PG_GETARG_UUID_P(0)));
}

Datum
vector_webhooks_kind(PG_FUNCTION_ARGS)
{
	static const struct
	{
		const char *name;
		char code;
	} kinds[] = {{"webhook", KIND_WEBHOOK},
				 {"test", KIND_TEST},
				 {"publish", KIND_PUBLISH},
				 {"call", KIND_CALL},
				 {"alert", KIND_ALERT}};
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(name, kinds[i].name) == 0)
			PG_RETURN_CHAR(kinds[i].code);
	}
	elog(ERROR, "unknown kind of message \"%s\"", name);
}

/*
 * connection.c
 *		Checking a relay's connection string.
 */
#include "postgres.h"

#include "fmgr.h"
#include "libpq-fe.h"

#include "args/input.h"
#include "base/compat.h"
#include "store/values.h"

#define MAX_CONNECTION_BYTES 8192

PG_FUNCTION_INFO_V1(vector_webhooks_clean_connection);

/* libpq's own message is left out, since it can quote the password. */
Datum
vector_webhooks_clean_connection(PG_FUNCTION_ARGS)
{
	Span given = input_trim(value_text(PG_GETARG_DATUM(0)));
	PQconninfoOption *options = NULL;

	if (given.length > 0 && given.length <= MAX_CONNECTION_BYTES)
		options = PQconninfoParse(pnstrdup(given.start, given.length), NULL);
	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("connection is not a libpq connection string"),
				errhint("Write it like host=db.example.com dbname=app user=vector_relay password=..., or as a "
						"postgresql:// URI with the password percent-encoded and only libpq's parameters."));
	PQconninfoFree(options);
	return value_of_text(given);
}

/*
 * scheme_check.c
 *		Checking a signature scheme before it is stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "args/input.h"
#include "base/json.h"
#include "signing/scheme_load.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_scheme_names);
PG_FUNCTION_INFO_V1(vector_webhooks_scheme_headers);

Datum
vector_webhooks_scheme_names(PG_FUNCTION_ARGS)
{
	ArrayBuildState *names = NULL;

	for (const Scheme *scheme = schemes; scheme->name != NULL; scheme++)
		names = accumArrayResult(names, CStringGetTextDatum(scheme->name), false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(names, CurrentMemoryContext);
}

static void
refuse_options(const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("options"),
			errmsg("invalid signature options: %s", problem), errhint("%s", hint));
}

static void
check_path(const char *path)
{
	JsonStep first;

	if (path != NULL && !json_path_is_plain(span_of(path), &first))
		refuse_options(psprintf("\"%s\" is not a plain path", input_excerpt(span_of(path))),
					   "Write it like $.event.id.");
}

Datum
vector_webhooks_scheme_headers(PG_FUNCTION_ARGS)
{
	Scheme scheme;
	const char *problem;
	Datum names[3];
	int count = 0;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	scheme = scheme_load(PG_GETARG_DATUM(0), fcinfo->args[1], fcinfo->args[2]);
	problem = scheme_problem(&scheme);
	if (problem != NULL)
		refuse_options(
			problem,
			"Write them like {\"signs\": \"{timestamp}.{body}\", \"value\": \"t={timestamp},s={signature}\"}.");
	check_path(scheme.id_path);
	check_path(scheme.type_path);

	names[count++] = CStringGetTextDatum(scheme.header);
	if (scheme.timestamp_header != NULL)
		names[count++] = CStringGetTextDatum(scheme.timestamp_header);
	if (scheme.id_header != NULL)
		names[count++] = CStringGetTextDatum(scheme.id_header);
	PG_RETURN_ARRAYTYPE_P(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
}

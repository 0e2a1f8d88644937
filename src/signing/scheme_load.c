/*
 * scheme_load.c
 *		A signature scheme, from the values that endpoints and sources store, and the check of those values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/jsonb.h"

#include "args/input.h"
#include "base/json.h"
#include "signing/scheme_load.h"
#include "store/values.h"

#define STANDARD_SUFFIX "-signature"

PG_FUNCTION_INFO_V1(vector_webhooks_scheme_names);
PG_FUNCTION_INFO_V1(vector_webhooks_scheme_headers);

static const char *
option(Jsonb *options, const char *key, const char *otherwise)
{
	JsonbValue *value = NULL;

	if (JB_ROOT_IS_OBJECT(options))
		value = getKeyJsonValueFromContainer(&options->root, key, (int) strlen(key), NULL);
	return value != NULL && value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) :
													   otherwise;
}

static void
apply_options(Scheme *scheme, Jsonb *options)
{
	const char *hash = option(options, "hash", "");

	scheme->signs = option(options, "signs", scheme->signs);
	scheme->value = option(options, "value", scheme->value);
	scheme->hash = strcmp(hash, "sha1") == 0 ? HASH_SHA1 : strcmp(hash, "sha512") == 0 ? HASH_SHA512 : HASH_SHA256;
	scheme->base64 = strcmp(option(options, "encoding", ""), "base64") == 0;
	scheme->timestamp_header = option(options, "timestamp_header", NULL);
	for (TimestampFormat format = 0; format < NUM_TIMESTAMP_FORMATS; format++)
	{
		if (strcmp(option(options, "timestamp_format", ""), timestamp_format_names[format]) == 0)
			scheme->timestamp_format = format;
	}
	scheme->id_header = option(options, "id_header", NULL);
	scheme->id_path = option(options, "id_path", NULL);
	scheme->type_header = option(options, "type_header", NULL);
	scheme->type_path = option(options, "type_path", NULL);
}

Scheme
scheme_load(Datum name, NullableDatum header, NullableDatum options)
{
	const Scheme *known = scheme_find(value_text(name));
	Scheme scheme;

	if (known == NULL || (known->header == NULL && header.isnull))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the signature scheme is damaged"));
	scheme = *known;
	if (!options.isnull)
		apply_options(&scheme, DatumGetJsonbP(options.value));
	if (!header.isnull)
		scheme.header = value_cstring(header.value);

	/* The three headers of Standard Webhooks share a prefix. */
	if (scheme.standard)
	{
		int prefix = Max(0, (int) strlen(scheme.header) - (int) strlen(STANDARD_SUFFIX));

		scheme.id_header = psprintf("%.*s-id", prefix, scheme.header);
		scheme.timestamp_header = psprintf("%.*s-timestamp", prefix, scheme.header);
	}
	return scheme;
}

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

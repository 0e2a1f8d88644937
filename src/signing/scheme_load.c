/*
 * scheme_load.c
 *		A signature scheme, from the values that endpoints and sources store.
 */
#include "postgres.h"

#include "utils/jsonb.h"

#include "signing/scheme_load.h"
#include "store/values.h"

#define STANDARD_SUFFIX "-signature"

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

/*
 * input.c
 *		Checks on users' input.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/jsonfuncs.h"
#include "utils/lsyscache.h"

#include "args/event_type.h"
#include "args/input.h"
#include "args/json_size.h"
#include "base/compat.h"
#include "settings.h"
#include "store/catalog.h"
#include "store/values.h"

#define MAX_DELAY_YEARS 10
#define EXCERPT_BYTES 100

PG_FUNCTION_INFO_V1(vector_webhooks_check_text);
PG_FUNCTION_INFO_V1(vector_webhooks_check_tenant);
PG_FUNCTION_INFO_V1(vector_webhooks_check_key);
PG_FUNCTION_INFO_V1(vector_webhooks_check_delay);
PG_FUNCTION_INFO_V1(vector_webhooks_trim_pasted);
PG_FUNCTION_INFO_V1(vector_webhooks_clean_event_type);
PG_FUNCTION_INFO_V1(vector_webhooks_clean_payload);

void
input_require(const char *argument, bool is_null)
{
	if (is_null)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errargument(argument),
				errmsg("%s must not be null", argument), errhint("Pass a value for %s.", argument));
}

Span
input_trim(Span value)
{
	return text_trim(value, GetDatabaseEncoding() == PG_UTF8);
}

char *
input_excerpt(Span value)
{
	int length = pg_mbcliplen(value.start, (int) value.length, EXCERPT_BYTES);

	return psprintf("%.*s%s", length, value.start, (size_t) length < value.length ? "..." : "");
}

Span
input_utf8(Span value)
{
	const char *converted = pg_server_to_any(value.start, (int) value.length, PG_UTF8);

	return converted == value.start ? value : span_of(converted);
}

static void
check_text(const char *argument, Span value, int max_bytes)
{
	if (value.length == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument(argument),
				errmsg("%s must not be an empty string", argument), errhint("Pass a value, or NULL for none."));
	if (value.length > (size_t) max_bytes)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument(argument),
				errmsg("%s is too long: %zu bytes, and the limit is %d", argument, value.length, max_bytes),
				errhint("Shorten it."));
}

void
input_check_tenant(Datum tenant)
{
	check_text("tenant", value_text(tenant), MAX_TENANT_BYTES);
}

void
input_check_key(const char *argument, Datum key)
{
	check_text(argument, value_text(key), MAX_KEY_BYTES);
}

int64
input_delay(const Interval *delay)
{
	int64 microseconds = value_microseconds(delay);

	if (microseconds < 0 || microseconds > USECS_PER_DAY * 366 * MAX_DELAY_YEARS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delay \"%s\" is out of range",
					   DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(delay)))),
				errhint("Pass a delay between 0 and %d years.", MAX_DELAY_YEARS));
	return microseconds;
}

Datum
input_event_type(Span event_type, bool allow_wildcard)
{
	event_type = input_trim(event_type);
	if (!event_type_is_valid(event_type, allow_wildcard))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("event_type"),
				errmsg("invalid event type \"%s\"", input_excerpt(event_type)),
				errhint("Use up to %d letters, digits, _ and -, in segments joined by dots, like %s.",
						MAX_EVENT_TYPE_LENGTH, allow_wildcard ? "invoice.paid, invoice.* or *" : "invoice.paid"));
	return value_of_text(event_type);
}

/* PostgreSQL's parser says where the fault is; add what to do about it. */
static void
check_json(Span payload)
{
	MemoryContext caller_context = CurrentMemoryContext;
	char *terminated = pnstrdup(payload.start, payload.length);

	PG_TRY();
	{
		pfree(DatumGetPointer(DirectFunctionCall1(json_in, CStringGetDatum(terminated))));
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller_context);
		error = CopyErrorData();
		FlushErrorState();
		if (error->sqlerrcode == ERRCODE_INVALID_TEXT_REPRESENTATION)
			error->hint =
				pstrdup("A text payload must hold one JSON value. To send plain text, wrap it in to_jsonb().");
		ReThrowError(error);
	}
	PG_END_TRY();
	pfree(terminated);
}

static Span
print_jsonb(Jsonb *payload)
{
	json_check_numbers("payload", payload);
	return span_of(JsonbToCString(NULL, &payload->root, 256));
}

Datum
input_payload(Datum payload, Oid type)
{
	Oid base_type = type == JSONOID || type == JSONBOID ? type : getBaseType(type);
	bool is_text = base_type == TEXTOID || base_type == VARCHAROID || base_type == BPCHAROID;
	Span json;
	size_t size;

	if (base_type == JSONBOID)
		json = print_jsonb(DatumGetJsonbP(payload));
	else if (base_type == JSONOID || is_text)
		json = value_text(payload);
	else
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("payload is of type %s, not json, jsonb or text", format_type_be(type)),
				errhint("Convert it with to_jsonb()."));

	size = input_utf8(json).length;
	if (size > (size_t) settings.max_payload_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("payload is too large: %zu bytes, and the limit is %d", size, settings.max_payload_size),
				errhint("Send an id that the receiver can look up, or raise vector.max_payload_size."));

	if (is_text)
	{
		/* Files saved on Windows begin with a byte order mark, which JSON on the wire must not have. */
		if (GetDatabaseEncoding() == PG_UTF8 && json.length >= 3 && memcmp(json.start, "\xef\xbb\xbf", 3) == 0)
			json = (Span){json.start + 3, json.length - 3};
		check_json(json);
	}
	return value_of_text(json);
}

Datum
vector_webhooks_check_text(PG_FUNCTION_ARGS)
{
	check_text(text_to_cstring(PG_GETARG_TEXT_PP(0)), value_text(PG_GETARG_DATUM(1)), PG_GETARG_INT32(2));
	return PG_GETARG_DATUM(1);
}

Datum
vector_webhooks_check_tenant(PG_FUNCTION_ARGS)
{
	input_check_tenant(PG_GETARG_DATUM(0));
	return PG_GETARG_DATUM(0);
}

Datum
vector_webhooks_check_key(PG_FUNCTION_ARGS)
{
	input_check_key(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_DATUM(1));
	return PG_GETARG_DATUM(1);
}

Datum
vector_webhooks_check_delay(PG_FUNCTION_ARGS)
{
	input_delay(PG_GETARG_INTERVAL_P(0));
	return PG_GETARG_DATUM(0);
}

Datum
vector_webhooks_trim_pasted(PG_FUNCTION_ARGS)
{
	return value_of_text(input_trim(value_text(PG_GETARG_DATUM(0))));
}

Datum
vector_webhooks_clean_event_type(PG_FUNCTION_ARGS)
{
	return input_event_type(value_text(PG_GETARG_DATUM(0)), PG_GETARG_BOOL(1));
}

Datum
vector_webhooks_clean_payload(PG_FUNCTION_ARGS)
{
	/* The ways of sending that are written in SQL all begin here. */
	catalog_hold_version(AccessShareLock);
	return input_payload(PG_GETARG_DATUM(0), get_fn_expr_argtype(fcinfo->flinfo, 0));
}

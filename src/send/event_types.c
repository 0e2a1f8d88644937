/*
 * event_types.c
 *		Holding what is sent against the event catalogue.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"

#include "send/event_types.h"
#include "settings.h"

#define MAX_WARNINGS 32

/* A statement that changes a million rows should not warn a million times. */
static bool
is_worth_a_warning(Span event_type)
{
	static TimestampTz statement;
	static uint32 warned[MAX_WARNINGS];
	static int count;
	uint32 hash = hash_bytes((const unsigned char *) event_type.start, (int) event_type.length);

	if (statement != GetCurrentStatementStartTimestamp())
		count = 0;
	statement = GetCurrentStatementStartTimestamp();
	for (int i = 0; i < count; i++)
	{
		if (warned[i] == hash)
			return false;
	}
	if (count == MAX_WARNINGS)
		return false;
	warned[count++] = hash;
	return true;
}

void
event_types_check(Store *store, Datum event_type)
{
	bool refuse = settings.unknown_event_types == UNKNOWN_TYPES_ERROR;

	if (settings.unknown_event_types == UNKNOWN_TYPES_ALLOW)
		return;

	STORE_SCAN(store, EVENT_TYPES_BY_NAME, EQUALS(event_type));
	if (store_next(store, EVENT_TYPES_BY_NAME) == NULL && (refuse || is_worth_a_warning(value_text(event_type))))
		ereport(refuse ? ERROR : WARNING, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("event type \"%s\" is not in the catalogue", value_cstring(event_type)),
				errhint("Add it with vector_event_type_define, or set vector.unknown_event_types = allow."));
}

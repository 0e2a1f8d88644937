/*
 * draft.c
 *		A request that is being put together.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "args/input.h"
#include "format/draft.h"
#include "secrets/seal.h"

/* All that a user supplied was checked for this when it was stored. */
Span
draft_utf8(Span text)
{
	return GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII ? text : input_utf8(text);
}

Span
draft_open(Span stored)
{
	Span value;

	if (!seal_open(stored, &value))
		ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg("a sealed value cannot be opened"),
				errhint("Put its key back in vector.key_file, and reload."));
	return draft_utf8(value);
}

void
draft_begin(Draft *draft, const pg_uuid_t *message_id, TimestampTz now)
{
	*draft = (Draft){0};
	initStringInfo(&draft->text);
	id_format(message_id, draft->id);
	pg_lltoa(timestamptz_to_time_t(now), draft->timestamp);

	appendStringInfoString(&draft->text, draft->id);
	appendStringInfoChar(&draft->text, '.');
	appendStringInfoString(&draft->text, draft->timestamp);
	appendStringInfoChar(&draft->text, '.');
	draft->body_start = draft->text.len;
}

void
draft_end_body(Draft *draft)
{
	draft->body_end = draft->text.len;
	appendStringInfoChar(&draft->text, '\0');
}

void
draft_add_header(Draft *draft, const char *name, Span value)
{
	int start = draft->text.len;

	/* To libcurl, "Name:" removes a header and "Name;" sends it empty. */
	appendStringInfoString(&draft->text, name);
	appendStringInfoString(&draft->text, value.length > 0 ? ": " : ";");
	text_append(&draft->text, value);
	appendStringInfoChar(&draft->text, '\0');
	draft->header_count++;

	/* Each option is checked when it is stored.  This makes sure of them all. */
	if (start + (int) strcspn(draft->text.data + start, "\r\n") != draft->text.len - 1)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a header holds a line break"));
}

bool
draft_has_header(const Draft *draft, const char *name)
{
	const char *line = draft->text.data + draft->body_end + 1;
	size_t length = strlen(name);

	for (int i = 0; i < draft->header_count; i++, line += strlen(line) + 1)
	{
		if (strcspn(line, ":;") == length && pg_strncasecmp(line, name, length) == 0)
			return true;
	}
	return false;
}

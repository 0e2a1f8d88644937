/*
 * draft.c
 *		A request that is being put together.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "args/input.h"
#include "secrets/seal.h"
#include "worker/delivery/draft.h"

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

static void
add_string(Draft *draft, Span text)
{
	text_append(&draft->text, text);
	appendStringInfoChar(&draft->text, '\0');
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
draft_aim(Draft *draft, Span url, Span method)
{
	draft->body_end = draft->text.len;
	appendStringInfoChar(&draft->text, '\0');
	add_string(draft, url);
	add_string(draft, method);
}

void
draft_add_header(Draft *draft, const char *name, Span value)
{
	int start = draft->text.len;

	/* To libcurl, "Name:" removes a header and "Name;" sends it empty. */
	appendStringInfoString(&draft->text, name);
	appendStringInfoString(&draft->text, value.length > 0 ? ": " : ";");
	add_string(draft, value);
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

	/* The URL and the method come first. */
	for (int i = -2; i < draft->header_count; i++, line += strlen(line) + 1)
	{
		if (i >= 0 && strcspn(line, ":;") == length && pg_strncasecmp(line, name, length) == 0)
			return true;
	}
	return false;
}

void *
draft_finish(const Draft *draft, HttpRequest *request)
{
	struct curl_slist *headers =
		MemoryContextAlloc(TopMemoryContext, draft->header_count * sizeof(struct curl_slist) + draft->text.len);
	char *text = memcpy(headers + draft->header_count, draft->text.data, draft->text.len);
	char *next = text + draft->body_end + 1;

	if (draft->has_body)
		request->body = (Span){text + draft->body_start, draft->body_end - draft->body_start};
	request->url = next;
	next += strlen(next) + 1;
	request->method = *next != '\0' ? next : NULL;
	for (int i = 0; i < draft->header_count; i++)
	{
		next += strlen(next) + 1;
		headers[i] = (struct curl_slist){next, i + 1 < draft->header_count ? &headers[i + 1] : NULL};
	}
	request->headers = headers;
	return headers;
}

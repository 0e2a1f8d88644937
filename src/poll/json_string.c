/*
 * json_string.c
 *		A polled body as a JSON string.
 *
 * A body is UTF-8 whatever the database's encoding, and a chat format adds
 * characters that the database may lack.  Escapes carry them through.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/json.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_ascii_json_string);

static void
append_escape(StringInfo out, pg_wchar code)
{
	if (code <= 0xFFFF)
		appendStringInfo(out, "\\u%04x", code);
	else
		appendStringInfo(out, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

Datum
vector_webhooks_ascii_json_string(PG_FUNCTION_ARGS)
{
	Span rest = value_text(PG_GETARG_DATUM(0));
	StringInfoData out;

	pg_verify_mbstr(PG_UTF8, rest.start, (int) rest.length, false);
	initStringInfo(&out);
	appendStringInfoChar(&out, '"');
	while (rest.length > 0)
	{
		const unsigned char *next = (const unsigned char *) rest.start;
		size_t ascii = 0;

		while (ascii < rest.length && !IS_HIGHBIT_SET(next[ascii]))
			ascii++;
		if (ascii > 0)
			json_escape(&out, text_take(&rest, ascii));
		else
		{
			append_escape(&out, utf8_to_unicode(next));
			text_take(&rest, pg_utf_mblen(next));
		}
	}
	appendStringInfoChar(&out, '"');
	return value_of_text((Span){out.data, out.len});
}

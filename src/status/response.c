/*
 * response.c
 *		Showing a receiver's answer, which may be any bytes, as text.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_response_text);

/* Characters that the database's encoding lacks become \uXXXX, as in JSON. */
static Span
to_database_encoding(Span utf8)
{
	Oid conversion = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());
	int size = (int) utf8.length * MAX_CONVERSION_GROWTH + 1;
	char *out = palloc(size);
	int length = 0;

	while (utf8.length > 0)
	{
		unsigned char *rest = (unsigned char *) utf8.start;
		int used = 0;

		if (OidIsValid(conversion))
		{
			used = pg_do_encoding_conversion_buf(conversion, PG_UTF8, GetDatabaseEncoding(), rest, (int) utf8.length,
												 (unsigned char *) out + length, size - length, true);
			length += (int) strlen(out + length);
		}
		if (used == 0)
		{
			uint32 code = utf8_to_unicode(rest);

			if (code > 0xffff)
				length += sprintf(out + length, "\\u%04x", 0xd800 + ((code - 0x10000) >> 10));
			length +=
				sprintf(out + length, code < 0x80 ? "%c" : "\\u%04x", code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
			used = pg_utf_mblen(rest);
		}
		utf8 = (Span){utf8.start + used, utf8.length - used};
	}
	return (Span){out, length};
}

Datum
vector_webhooks_response_text(PG_FUNCTION_ARGS)
{
	Span bytes = value_text(PG_GETARG_DATUM(0));
	char *escaped = palloc(4 * bytes.length + 1);
	Span utf8 = {escaped, text_escape_bytes(bytes, escaped)};

	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
		return value_of_text(utf8);
	return value_of_text(to_database_encoding(utf8));
}

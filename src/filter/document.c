/*
 * document.c
 *		A payload as filters read it.
 *
 * jsonb would not do: it refuses \u0000, lone surrogates, characters that the
 * database's encoding lacks and very large numbers, all of which json accepts.
 * It also spends kilobytes on a number such as 1e100000.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "args/input.h"
#include "base/compat.h"
#include "filter/document.h"

#define ESCAPE_LENGTH 6 /* of \uXXXX */

/* The items of the containers that are still open.  Each of those holds the position of the one around it. */
typedef struct Builder
{
	JsonItem *stack;
	int32 count;
	int32 capacity;
	int32 innermost;
} Builder;

static pg_wchar
read_code_unit(const char *escape)
{
	uint8 bytes[2];

	hex_decode(escape + 2, 4, (char *) bytes);
	return (pg_wchar) bytes[0] << 8 | bytes[1];
}

static pg_wchar
read_escape(const char **at)
{
	static const char letters[] = "b\bf\fn\nr\rt\t\"\"\\\\//";
	const char *escape = *at;
	pg_wchar code;

	if (escape[1] != 'u')
	{
		*at += 2;
		return (pg_wchar) strchr(letters, escape[1])[1];
	}
	code = read_code_unit(escape);
	*at += ESCAPE_LENGTH;
	if (is_utf16_surrogate_first(code) && strncmp(*at, "\\u", 2) == 0 && is_utf16_surrogate_second(read_code_unit(*at)))
	{
		code = surrogate_pair_to_codepoint(code, read_code_unit(*at));
		*at += ESCAPE_LENGTH;
	}
	return code;
}

/* In place: no character is longer than its escape. */
static Span
unescape(char *start, const char *end)
{
	char *out = memchr(start, '\\', end - start);

	if (out == NULL)
		return (Span){start, end - start};
	for (const char *at = out; at < end;)
	{
		if (*at == '\\')
			out += pg_utf_mblen(unicode_to_utf8(read_escape(&at), (unsigned char *) out));
		else
			*out++ = *at++;
	}
	return (Span){start, out - start};
}

static int
compare_keys(const JsonItem *a, const JsonItem *b)
{
	return a->length != b->length ? a->length - b->length : memcmp(a->text, b->text, a->length);
}

static int
compare_members(const void *a, const void *b)
{
	int order = compare_keys(a, b);

	return order != 0 ? order : ((const JsonItem *) a)->text < ((const JsonItem *) b)->text ? -1 : 1;
}

/* Of members with the same key the last stays, as in jsonb.  Returns how many are left. */
static int32
sort_members(JsonItem *items, int32 count)
{
	JsonItem *kept = items;

	qsort(items, count, 2 * sizeof(JsonItem), compare_members);
	for (JsonItem *member = items; count-- > 0; member += 2)
	{
		if (count > 0 && compare_keys(member, member + 2) == 0)
			continue;
		*kept++ = member[0];
		*kept++ = member[1];
	}
	return (int32) (kept - items) / 2;
}

static void
push(Builder *builder, JsonItem item)
{
	if (builder->count == builder->capacity)
	{
		builder->capacity *= 2;
		builder->stack = repalloc(builder->stack, builder->capacity * sizeof(JsonItem));
	}
	builder->stack[builder->count++] = item;
}

static void
close_container(Builder *builder)
{
	JsonItem *container = &builder->stack[builder->innermost];
	int32 count = builder->count - builder->innermost - 1;
	JsonItem *items = memcpy(palloc(count * sizeof(JsonItem)), container + 1, count * sizeof(JsonItem));

	builder->count = builder->innermost + 1;
	builder->innermost = container->length;
	container->length = container->kind == ITEM_OBJECT ? sort_members(items, count / 2) : count;
	container->items = items;
}

static void
add_token(Builder *builder, JsonTokenType type, char *start, const char *end)
{
	switch (type)
	{
		case JSON_TOKEN_OBJECT_START:
		case JSON_TOKEN_ARRAY_START:
			push(builder, (JsonItem){type == JSON_TOKEN_ARRAY_START ? ITEM_ARRAY : ITEM_OBJECT, builder->innermost});
			builder->innermost = builder->count - 1;
			break;
		case JSON_TOKEN_OBJECT_END:
		case JSON_TOKEN_ARRAY_END:
			close_container(builder);
			break;
		case JSON_TOKEN_STRING:
			push(builder, item_of_text(ITEM_STRING, unescape(start + 1, end - 1)));
			break;
		case JSON_TOKEN_NUMBER:
			push(builder, item_of_text(ITEM_NUMBER, (Span){start, end - start}));
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			push(builder, (JsonItem){ITEM_BOOLEAN, type == JSON_TOKEN_TRUE});
			break;
		case JSON_TOKEN_NULL:
			push(builder, (JsonItem){ITEM_NULL});
			break;
		default:
			break;
	}
}

const JsonItem *
document_parse(Span json)
{
	Span utf8 = input_utf8(json);
	char *text = pnstrdup(utf8.start, utf8.length);
	JsonLexContext *lexer = MAKE_JSON_LEXER(text, (int) utf8.length, PG_UTF8);
	Builder builder = {.capacity = 32};

	builder.stack = palloc(builder.capacity * sizeof(JsonItem));
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (json_lex(lexer) != JSON_SUCCESS)
			elog(ERROR, "a payload is not valid JSON");
		add_token(&builder, lexer->token_type, (char *) lexer->token_start, lexer->token_terminator);
	} while (lexer->token_type != JSON_TOKEN_END);
	return repalloc(builder.stack, sizeof(JsonItem));
}

const JsonItem *
document_member(const JsonItem *object, const JsonItem *key)
{
	size_t low = 0;
	size_t high = object->length;

	while (low < high)
	{
		size_t middle = (low + high) / 2;
		int order = compare_keys(key, &object->items[2 * middle]);

		if (order == 0)
			return &object->items[2 * middle + 1];
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

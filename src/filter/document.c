/*
 * document.c
 *		A payload as filters read it.
 *
 * jsonb would not do: it refuses \u0000, lone surrogates, characters that the
 * database's encoding lacks and very large numbers, all of which json accepts.
 * It also spends kilobytes on a number such as 1e100000.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "args/input.h"
#include "base/json.h"
#include "filter/document.h"

/* The items of the containers that are still open.  Each of those holds the position of the one around it. */
typedef struct Builder
{
	JsonItem *stack;
	int32 count;
	int32 capacity;
	int32 innermost;
	StringInfoData scratch;
} Builder;

/* In place: no character is longer than its escape. */
static Span
unescape(Builder *builder, Span inside)
{
	if (memchr(inside.start, '\\', inside.length) == NULL)
		return inside;
	resetStringInfo(&builder->scratch);
	json_unescape(&builder->scratch, inside, PG_INT32_MAX);
	return (Span){memcpy(unconstify(char *, inside.start), builder->scratch.data, builder->scratch.len),
				  builder->scratch.len};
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

static JsonItem
read_scalar(Builder *builder, Span text)
{
	char first = *text.start;

	if (first == '"')
		return item_of_text(ITEM_STRING, unescape(builder, json_unquote(text)));
	if (first == 't' || first == 'f')
		return (JsonItem){ITEM_BOOLEAN, first == 't'};
	return first == 'n' ? (JsonItem){ITEM_NULL} : item_of_text(ITEM_NUMBER, text);
}

const JsonItem *
document_parse(Span json)
{
	Span rest = input_utf8(json);
	Builder builder = {.capacity = 32, .innermost = -1};
	char first;

	rest.start = pnstrdup(rest.start, rest.length);
	builder.stack = palloc0(builder.capacity * sizeof(JsonItem));
	initStringInfo(&builder.scratch);
	while ((first = json_peek(&rest)) != '\0')
	{
		CHECK_FOR_INTERRUPTS();
		if (first == '{' || first == '[')
		{
			push(&builder, (JsonItem){json_enter(&rest) == '[' ? ITEM_ARRAY : ITEM_OBJECT, builder.innermost});
			builder.innermost = builder.count - 1;
		}
		else if ((first == '}' || first == ']') && builder.innermost >= 0)
		{
			text_take(&rest, 1);
			close_container(&builder);
		}
		else
			push(&builder, read_scalar(&builder, json_take(&rest)));
	}
	if (builder.innermost >= 0)
		elog(ERROR, "a payload is not valid JSON");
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

/*
 * json.c
 *		Finding one's way in JSON text, without converting it.
 */
#include "c.h"

#include "mb/pg_wchar.h"

#include "base/json.h"

#define REPLACEMENT_CHARACTER 0xfffd
#define MAX_INDEX_DIGITS 9
#define MAX_EXPONENT 324
#define MAX_MEMO_BYTES (4 * 1024 * 1024)

typedef struct Member
{
	const char *object;
	Span key;
	Span value;
} Member;

static bool
is_space(char c)
{
	return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

char
json_peek(Span *rest)
{
	while (rest->length > 0 && (is_space(*rest->start) || *rest->start == ',' || *rest->start == ':'))
		text_take(rest, 1);
	return (char) (rest->length > 0 ? *rest->start : '\0');
}

/* The position after the string that opens at start. */
static size_t
string_end(Span text, size_t start)
{
	size_t i = start + 1;

	while (i < text.length && text.start[i] != '"')
		i += text.start[i] == '\\' ? 2 : 1;
	return Min(i + 1, text.length);
}

static size_t
container_end(Span text)
{
	size_t depth = 0;
	size_t i = 0;

	do
	{
		char c = text.start[i];

		depth += c == '{' || c == '[';
		depth -= c == '}' || c == ']';
		i = c == '"' ? string_end(text, i) : i + 1;
	} while (depth > 0 && i < text.length);
	return i;
}

Span
json_take(Span *rest)
{
	char first = json_peek(rest);
	size_t end = 1;

	if (first == '"')
		return text_take(rest, string_end(*rest, 0));
	if (first == '{' || first == '[')
		return text_take(rest, container_end(*rest));
	while (end < rest->length && !is_space(rest->start[end]) && rest->start[end] != ',' && rest->start[end] != ']' &&
		   rest->start[end] != '}')
		end++;
	return text_take(rest, end);
}

char
json_enter(Span *rest)
{
	char first = json_peek(rest);

	if (first != '{' && first != '[')
		return '\0';
	text_take(rest, 1);
	return first;
}

bool
json_next(Span *rest, char bracket, JsonStep *step)
{
	char first = json_peek(rest);

	if (first == '\0' || first == '}' || first == ']')
	{
		text_take(rest, 1);
		return false;
	}
	step->key = bracket == '{' ? json_unquote(json_take(rest)) : (Span){0};
	step->index++;
	return true;
}

Span
json_unquote(Span value)
{
	return value.length >= 2 && *value.start == '"' ? (Span){value.start + 1, value.length - 2} : value;
}

static pg_wchar
take_code_unit(Span *rest)
{
	char digits[5];

	text_copy(text_take(rest, 4), digits, sizeof(digits));
	return strtoul(digits, NULL, 16) & 0xffff;
}

/* rest is after the backslash. */
static pg_wchar
take_escape(Span *rest)
{
	static const char letters[] = "bfnrt";
	static const char controls[] = "\b\f\n\r\t";
	Span letter;
	pg_wchar code;

	if (!text_skip(rest, "u"))
	{
		const char *known;

		letter = text_take(rest, 1);
		if (letter.length == 0)
			return REPLACEMENT_CHARACTER;
		known = memchr(letters, *letter.start, sizeof(letters));
		return (unsigned char) (known != NULL ? controls[known - letters] : *letter.start);
	}

	code = take_code_unit(rest);
	letter = *rest;
	if (is_utf16_surrogate_first(code) && text_skip(&letter, "\\u"))
	{
		pg_wchar second = take_code_unit(&letter);

		if (is_utf16_surrogate_second(second))
		{
			*rest = letter;
			return surrogate_pair_to_codepoint(code, second);
		}
	}
	return is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code) ? REPLACEMENT_CHARACTER : code;
}

/* The next character of a string's inside, as UTF-8.  buffer holds it if it was escaped. */
static Span
take_character(Span *rest, unsigned char buffer[MAX_UNICODE_EQUIVALENT_STRING])
{
	if (!text_skip(rest, "\\"))
		return text_take(rest, pg_utf_mblen((const unsigned char *) rest->start));
	unicode_to_utf8(take_escape(rest), buffer);
	return (Span){(const char *) buffer, pg_utf_mblen(buffer)};
}

void
json_unescape(StringInfo out, Span inside, int max_length)
{
	unsigned char buffer[MAX_UNICODE_EQUIVALENT_STRING];

	while (inside.length > 0 && out->len < max_length)
		text_append(out, take_character(&inside, buffer));
}

void
json_append_text(StringInfo out, Span value, int max_length)
{
	if (json_peek(&value) == '"')
		json_unescape(out, json_unquote(value), max_length);
	else
	{
		while (value.length > 0 && out->len < max_length)
			text_append(out, text_take(&value, pg_utf_mblen((const unsigned char *) value.start)));
	}
}

void
json_escape(StringInfo out, Span text)
{
	for (size_t i = 0; i < text.length; i++)
	{
		char c = text.start[i];

		if (c == '\n')
			appendStringInfoString(out, "\\n");
		else if ((unsigned char) c < ' ')
			appendStringInfo(out, "\\u%04x", c);
		else
		{
			if (c == '"' || c == '\\')
				appendStringInfoChar(out, '\\');
			appendStringInfoChar(out, c);
		}
	}
}

static bool
key_equals(Span key, Span name)
{
	unsigned char buffer[MAX_UNICODE_EQUIVALENT_STRING];

	if (memchr(key.start, '\\', key.length) == NULL)
		return text_equals(key, name);
	while (key.length > 0)
	{
		Span character = take_character(&key, buffer);

		if (!text_equals(character, text_take(&name, character.length)))
			return false;
	}
	return name.length == 0;
}

/* Inside a template's string, a path's quotes are escaped. */
static bool
skip_quote(Span *path)
{
	return text_skip(path, "\"") || text_skip(path, "\\\"");
}

static bool
take_step(Span *path, JsonStep *step)
{
	char digits[MAX_INDEX_DIGITS + 1];

	*step = (JsonStep){0};
	if (text_skip(path, "["))
	{
		Span number = text_take_until(path, "]");

		if (!text_is_digits(number) || !text_copy(number, digits, sizeof(digits)))
			return false;
		step->index = (int) strtol(digits, NULL, 10);
		return text_skip(path, "]");
	}
	if (!text_skip(path, "."))
		return false;
	if (skip_quote(path))
	{
		step->key = text_take_until(path, "\\\"");
		return skip_quote(path);
	}
	step->key = text_take_until(path, ".[]{}()\\\"' *?@$,|+<>=!&");
	return step->key.length > 0;
}

bool
json_path_is_plain(Span path, JsonStep *first)
{
	JsonStep later;

	*first = (JsonStep){0};
	if (!text_skip(&path, "$"))
		return false;
	for (JsonStep *step = first; path.length > 0; step = &later)
	{
		if (!take_step(&path, step))
			return false;
	}
	return true;
}

/* Of members with the same key the last counts, so the whole object is read: with a memo, only once. */
static Span
find_member(Span object, Span key, StringInfo memo, size_t *cost)
{
	Member member = {object.start};
	JsonStep step = {0};
	Span found = span_of("");
	int memo_length = memo != NULL ? memo->len : 0;
	bool known = false;

	for (size_t i = memo_length / sizeof(Member); i-- > 0; (*cost)++)
	{
		const Member *seen = (const Member *) memo->data + i;

		if (seen->object != object.start)
			continue;
		known = true;
		*cost += seen->key.length;
		if (key_equals(seen->key, key))
			return seen->value;
	}
	while (!known && json_next(&object, '{', &step))
	{
		member.key = step.key;
		member.value = json_take(&object);
		if (key_equals(member.key, key))
			found = member.value;
		if (memo != NULL && memo->len <= MAX_MEMO_BYTES)
			appendBinaryStringInfo(memo, (const char *) &member, sizeof(member));
	}
	if (memo != NULL && memo->len > MAX_MEMO_BYTES)
		memo->len = memo_length;
	*cost += object.start - member.object;
	return found;
}

static Span
find_element(Span array, int index, size_t *cost)
{
	size_t length = array.length;
	JsonStep step = {.index = -1};
	Span found = span_of("");

	while (step.index < index && json_next(&array, '[', &step))
		found = json_take(&array);
	*cost += length - array.length;
	return step.index == index ? found : span_of("");
}

Span
json_find_again(Span value, Span path, StringInfo memo, size_t *cost)
{
	JsonStep step;

	if (!text_skip(&path, "$"))
		return span_of("");
	if (path.length == 0)
	{
		value = json_take(&value);
		*cost += value.length;
	}
	while (path.length > 0)
	{
		if (!take_step(&path, &step) || json_enter(&value) != (step.key.start != NULL ? '{' : '['))
			return span_of("");
		value =
			step.key.start != NULL ? find_member(value, step.key, memo, cost) : find_element(value, step.index, cost);
	}
	return text_equals(value, span_of("null")) ? span_of("") : value;
}

Span
json_find(Span document, Span path, size_t *cost)
{
	return json_find_again(document, path, NULL, cost);
}

static bool
visit_value(Span *rest, JsonStep *steps, int depth, JsonVisitor visit, void *context)
{
	Span whole = *rest;
	char bracket = (char) (depth < JSON_MAX_DEPTH ? json_enter(rest) : '\0');

	if (bracket == '\0')
		return visit(context, steps, depth, json_take(rest));

	steps[depth].index = -1;
	while (json_next(rest, bracket, &steps[depth]))
	{
		if (!visit_value(rest, steps, depth + 1, visit, context))
			return false;
	}
	return steps[depth].index >= 0 || visit(context, steps, depth, json_take(&whole));
}

void
json_visit_leaves(Span value, JsonVisitor visit, void *context)
{
	JsonStep steps[JSON_MAX_DEPTH];

	visit_value(&value, steps, 0, visit, context);
}

static void
tame_string(StringInfo out, Span rest, int flags)
{
	while (rest.length > 0)
	{
		Span escape = rest;
		pg_wchar code;

		if (!text_skip(&rest, "\\"))
		{
			text_append(out, text_take(&rest, 1));
			continue;
		}
		code = take_escape(&rest);
		escape.length -= rest.length;
		if (code == 0 || code == REPLACEMENT_CHARACTER)
			escape = span_of(flags & TAME_TO_ASCII ? "?" : "\\ufffd");
		text_append(out, escape);
	}
}

static bool
has_huge_exponent(Span number)
{
	int exponent = 0;

	text_take_until(&number, "eE");
	for (size_t i = 0; i < number.length && exponent <= MAX_EXPONENT; i++)
	{
		if (number.start[i] >= '0' && number.start[i] <= '9')
			exponent = 10 * exponent + number.start[i] - '0';
	}
	return exponent > MAX_EXPONENT;
}

void
json_tame(StringInfo out, Span text, int flags)
{
	text_skip(&text, "\xef\xbb\xbf");
	while (text.length > 0)
	{
		char first = *text.start;
		bool is_number = first == '-' || (first >= '0' && first <= '9');
		Span token = is_number || first == '"' ? json_take(&text) : text_take(&text, 1);

		if (first == '"')
			tame_string(out, token, flags);
		else if (is_number && (flags & TAME_NUMBERS) && has_huge_exponent(token))
			appendStringInfo(out, "\"%.*s\"", (int) token.length, token.start);
		else
			text_append(out, token);
	}
}

/*
 * template.c
 *		Templates: JSON whose strings may hold {{$.plain.path}}.
 *
 * Checking a template is rendering it for an empty document, so the two cannot disagree.
 */
#include "c.h"

#include "format/template.h"

/* Together the paths may read this much, and the document eight times. */
#define READING_ALLOWANCE ((size_t) 8 * 1024 * 1024)

typedef struct Rendering
{
	Span document;
	const Chat *chat;
	const char *roots; /* NULL unless checking */
	StringInfo out;
	int max_length;
	int chat_room;
	StringInfoData memo;
	size_t cost;
	TemplateProblem problem;
	Span culprit;
} Rendering;

static bool render_value(Rendering *rendering, Span *rest, const ChatPlace *place, int depth);

static void
fail(Rendering *rendering, TemplateProblem problem, Span culprit)
{
	if (rendering->problem == TEMPLATE_OK)
	{
		rendering->problem = problem;
		rendering->culprit = culprit;
	}
}

static bool
may_go_on(Rendering *rendering)
{
	if (rendering->out->len > rendering->max_length)
		fail(rendering, TEMPLATE_TOO_LONG, span_of(""));
	if (rendering->cost > READING_ALLOWANCE + 8 * rendering->document.length)
		fail(rendering, TEMPLATE_TOO_COSTLY, span_of(""));
	return rendering->problem == TEMPLATE_OK;
}

/* The text before the next placeholder.  In {{{$.a}}}, the outer braces are text. */
static Span
take_literal(Span *rest)
{
	Span ahead = *rest;
	size_t length = text_take_before(&ahead, span_of("{{")).length;

	while (length + 2 < rest->length && rest->start[length + 2] == '{')
		length++;
	return text_take(rest, length);
}

static bool
is_root(const char *roots, Span name)
{
	Span root;

	while (name.start != NULL && text_next_item(&roots, "$.,", &root))
	{
		if (text_equals(name, root))
			return true;
	}
	return false;
}

/* Take the placeholder that rest begins with, and return its value. */
static Span
take_placeholder(Rendering *rendering, Span *rest)
{
	Span whole = *rest;
	Span path;
	JsonStep first;

	text_skip(rest, "{{");
	path = text_trim(text_take_before(rest, span_of("}}")), true);
	if (!text_skip(rest, "}}"))
		fail(rendering, TEMPLATE_UNCLOSED, whole);
	else if (rendering->roots != NULL)
	{
		if (!json_path_is_plain(path, &first))
			fail(rendering, TEMPLATE_NOT_A_PATH, path);
		else if (path.length > 1 && !is_root(rendering->roots, first.key))
			fail(rendering, TEMPLATE_UNKNOWN_ROOT, path);
	}
	return json_find_again(rendering->document, path, &rendering->memo, &rendering->cost);
}

/* In a chat message only a number or boolean keeps its type, and only where the service's rules say nothing. */
static bool
keeps_type(const ChatString *chat_string, Span value)
{
	char first = json_peek(&value);

	return chat_string == NULL ||
		   (chat_string->rule->kind == CHAT_OTHER && first != '"' && first != '{' && first != '[' && first != '\0');
}

static void
append_literal(Rendering *rendering, ChatString *chat_string, Span literal)
{
	if (chat_string != NULL)
		chat_append_literal(chat_string, literal);
	else
		text_append(rendering->out, literal);
}

static void
append_as_text(Rendering *rendering, ChatString *chat_string, Span value)
{
	if (chat_string != NULL)
		chat_append_value(chat_string, value);
	else if (json_peek(&value) == '"')
		text_append(rendering->out, json_unquote(value));
	else
		json_escape(rendering->out, value);
}

/* This and the others return false for a value of a chat message that must be left out. */
static bool
render_string(Rendering *rendering, Span rest, const ChatPlace *place)
{
	StringInfo out = rendering->out;
	int start = out->len;
	size_t length = rest.length;
	ChatString string;
	ChatString *chat = NULL;

	if (rendering->chat == NULL)
		appendStringInfoChar(out, '"');
	else
	{
		string = chat_string(rendering->chat, place, out, &rendering->chat_room);
		chat = &string;
	}
	while (rest.length > 0 && may_go_on(rendering))
	{
		bool is_first;
		Span value;

		append_literal(rendering, chat, take_literal(&rest));
		if (rest.length == 0)
			break;
		is_first = rest.length == length;
		value = take_placeholder(rendering, &rest);
		if (is_first && rest.length == 0 && keeps_type(chat, value))
		{
			out->len = start;
			text_append(out, value.length > 0 ? value : span_of("null"));
			return true;
		}
		append_as_text(rendering, chat, value);
	}
	if (chat != NULL)
		return chat_end_string(chat);
	appendStringInfoChar(out, '"');
	return true;
}

static void
add_member(StringInfo out, const char *member)
{
	appendStringInfo(out, "%s%s", out->data[out->len - 1] == '{' ? "" : ",", member);
}

static bool
has_any(Rendering *rendering, Span object, const char *paths)
{
	Span path;

	while (text_next_item(&paths, ",", &path))
	{
		if (json_find(object, path, &rendering->cost).length > 0)
			return true;
	}
	return false;
}

/* Whether the object or array that is being written from start on is of use without what was left out of it. */
static bool
can_stand(Rendering *rendering, int start, const ChatPlace *inner)
{
	StringInfo out = rendering->out;

	for (const ChatNeed *need = rendering->chat->needs; need->object != NULL && out->data[start] == '{'; need++)
	{
		bool applies = text_equals(inner->parent_key, span_of(need->object)) ||
					   (inner->type.length > 0 && text_equals(inner->type, span_of(need->object)));

		if (!applies || has_any(rendering, (Span){out->data + start, out->len - start}, need->paths))
			continue;
		if (need->instead == NULL)
			return false;
		add_member(out, need->instead);
	}
	return out->len > start + 1;
}

static void
add_chat_defaults(Rendering *rendering, Span object, Span type, int depth)
{
	for (const ChatDefault *d = rendering->chat->defaults; d->path != NULL; d++)
	{
		if ((d->type != NULL ? text_equals(type, span_of(d->type)) : depth == 0) &&
			json_find(object, span_of(d->path), &rendering->cost).length == 0)
			add_member(rendering->out, d->member);
	}
}

static void
render_key(Rendering *rendering, Span key)
{
	Span rest = key;

	take_literal(&rest);
	if (rest.length > 0)
		fail(rendering, TEMPLATE_IN_KEY, key);
	appendStringInfoChar(rendering->out, '"');
	text_append(rendering->out, key);
	appendStringInfoString(rendering->out, "\":");
}

/* Returns whether all were kept. */
static bool
render_members(Rendering *rendering, Span *rest, char bracket, ChatPlace place, int depth)
{
	StringInfo out = rendering->out;
	int first = out->len;
	JsonStep step = {.index = -1};
	bool is_whole = true;

	while (may_go_on(rendering) && json_next(rest, bracket, &step))
	{
		int start = out->len;

		if (start > first)
			appendStringInfoChar(out, ',');
		if (bracket == '{')
		{
			render_key(rendering, step.key);
			place.key = step.key;
		}
		if (!render_value(rendering, rest, &place, depth + 1))
		{
			out->len = start;
			is_whole = false;
		}
	}
	return is_whole;
}

static bool
render_container(Rendering *rendering, Span *rest, const ChatPlace *place, int depth)
{
	Span whole = *rest;
	char bracket = json_enter(rest);
	bool in_chat_object = rendering->chat != NULL && bracket == '{';
	ChatPlace inner = *place;
	int start = rendering->out->len;

	if (in_chat_object)
		inner = (ChatPlace){.type = json_unquote(json_find(whole, span_of("$.type"), &rendering->cost)),
							.parent_key = place->key,
							.parent_type = place->type};

	appendStringInfoChar(rendering->out, bracket);
	if (!render_members(rendering, rest, bracket, inner, depth) && !can_stand(rendering, start, &inner) && depth > 0)
		return false;
	if (in_chat_object)
		add_chat_defaults(rendering, whole, inner.type, depth);
	appendStringInfoChar(rendering->out, bracket == '{' ? '}' : ']');
	return true;
}

static bool
render_value(Rendering *rendering, Span *rest, const ChatPlace *place, int depth)
{
	char first = json_peek(rest);

	if (first == '"')
		return render_string(rendering, json_unquote(json_take(rest)), place);
	if (first != '{' && first != '[')
		text_append(rendering->out, json_take(rest));
	else if (depth < JSON_MAX_DEPTH)
		return render_container(rendering, rest, place, depth);
	else
		fail(rendering, TEMPLATE_TOO_DEEP, *rest);
	return true;
}

static TemplateProblem
render(Rendering *rendering, Span template)
{
	const ChatPlace top = {span_of(""), span_of(""), span_of(""), span_of("")};

	initStringInfo(&rendering->memo);
	render_value(rendering, &template, &top, 0);
	text_free(&rendering->memo);
	may_go_on(rendering);
	return rendering->problem;
}

TemplateProblem
template_check(Span template, const char *roots, Span *culprit)
{
	StringInfoData out;
	Rendering rendering = {.document = span_of("{}"), .roots = roots, .out = &out, .max_length = PG_INT32_MAX};

	initStringInfo(&out);
	render(&rendering, template);
	text_free(&out);
	*culprit = rendering.culprit;
	return rendering.problem;
}

TemplateProblem
template_render(Span template, Span document, const Chat *chat, int max_bytes, StringInfo out)
{
	Rendering rendering = {.document = document, .chat = chat, .out = out, .max_length = out->len + max_bytes};

	if (chat != NULL)
		rendering.chat_room = chat->max_characters;
	return render(&rendering, template);
}

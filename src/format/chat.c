/*
 * chat.c
 *		Writing the strings of a chat message, so that a payload's text stays text and fits.
 */
#include "c.h"

#include "mb/pg_wchar.h"

#include "format/chat.h"

#define ELLIPSIS "\xe2\x80\xa6"
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"
#define FULL_WIDTH_OFFSET 0xfee0
#define OTHER_STRING_CHARACTERS 2000
#define MAX_CHARACTER_BYTES 4

/* The surroundings of a character. */
typedef struct Reading
{
	Span rest; /* after it */
	char previous;
	int letters_w;		/* just before it */
	bool line_is_blank; /* so far */
	bool line_is_number;
} Reading;

/* Lines of "path: value", up to a length. */
typedef struct Summary
{
	StringInfoData text;
	int max_length;
} Summary;

static bool
is_word(Span text, const char *word)
{
	return word != NULL && text_equals(text, span_of(word));
}

static bool
names_a_link(Span key)
{
	return key.length >= 3 && pg_strncasecmp(key.start + key.length - 3, "url", 3) == 0;
}

static bool
applies(const ChatRule *rule, const ChatPlace *place)
{
	const char *keys = rule->keys;
	Span key;

	while (text_next_item(&keys, ",", &key))
	{
		if (text_equals(key, place->key))
			return rule->within == NULL || is_word(place->type, rule->within) ||
				   is_word(place->parent_key, rule->within) || is_word(place->parent_type, rule->within);
	}
	return false;
}

static const ChatRule *
find_rule(const Chat *chat, const ChatPlace *place)
{
	static const ChatRule url = {.kind = CHAT_URL, .characters = OTHER_STRING_CHARACTERS};
	static const ChatRule other = {.kind = CHAT_OTHER, .characters = OTHER_STRING_CHARACTERS};

	for (const ChatRule *rule = chat->rules; rule->keys != NULL; rule++)
	{
		if (applies(rule, place))
			return rule;
	}
	return names_a_link(place->key) ? &url : &other;
}

static bool
is_text(const ChatString *string)
{
	return string->rule->kind == CHAT_TEXT || string->rule->kind == CHAT_PLAIN;
}

ChatString
chat_string(const Chat *chat, const ChatPlace *place, StringInfo out, int *message_room)
{
	ChatString string = {.chat = chat,
						 .out = out,
						 .rule = find_rule(chat, place),
						 .start = out->len,
						 .message_room = message_room,
						 .is_blank = true};
	ChatKind kind = string.rule->kind;

	string.room = is_text(&string) ? Min(string.rule->characters, *message_room) : string.rule->characters;
	string.is_plain = kind == CHAT_PLAIN || kind == CHAT_NAME || is_word(place->type, chat->plain_type);
	string.link = (ChatLink){.form = kind == CHAT_URL ? LINK_FIELD : LINK_NONE,
							 .knows_angle = chat->angle_links && !string.is_plain,
							 .knows_paren = chat->paren_links && !string.is_plain};
	appendStringInfoChar(out, '"');
	return string;
}

/* Append UTF-8 that must not be cut in two, or else end the string. */
static void
put(ChatString *string, Span piece)
{
	int units = 0;

	for (size_t i = 0; i < piece.length; i++)
		units += ((piece.start[i] & 0xc0) != 0x80) + ((piece.start[i] & 0xf8) == 0xf0);
	if (string->clipped || units >= string->room)
	{
		string->clipped = true;
		return;
	}
	json_escape(string->out, piece);
	string->room -= units;
	string->is_blank &= text_trim(piece, true).length == 0;
	if (is_text(string))
		*string->message_room -= units;
}

static Span
take_character(Span *rest)
{
	return text_take(rest, pg_utf_mblen((const unsigned char *) rest->start));
}

void
chat_append_literal(ChatString *string, Span inside)
{
	StringInfoData text;

	initStringInfo(&text);
	json_unescape(&text, inside, PG_INT32_MAX);
	for (Span rest = {text.data, text.len}; rest.length > 0;)
	{
		chat_link_advance(&string->link, *rest.start);
		string->in_code ^= *rest.start == '`' && string->chat->has_code;
		put(string, take_character(&rest));
	}
	text_free(&text);
}

static bool
is_followed_by(const Reading *reading, const char *text)
{
	Span rest = reading->rest;

	return text_skip(&rest, text);
}

static bool
is_markup(const Chat *chat, char c, const Reading *reading)
{
	/* No service takes snake_case for emphasis. */
	if (c == '_' && text_is_alphanumeric(reading->previous) && reading->rest.length > 0 &&
		text_is_alphanumeric(*reading->rest.start))
		return false;

	/* Headings, quotes and lists. */
	if (reading->line_is_blank && (c == '#' || c == '>'))
		return true;
	if (reading->line_is_blank && (c == '-' || c == '+'))
		return is_followed_by(reading, " ") || is_followed_by(reading, "#") || is_followed_by(reading, "-");
	if (reading->line_is_number && c == '.')
		return is_followed_by(reading, " ");
	return strchr(chat->markup, c) != NULL;
}

/* Whether a dot is that of www.example.com or example.com/path. */
static bool
is_in_address(const Reading *reading)
{
	Span ahead = {reading->rest.start, Min(reading->rest.length, 12)};
	Span label = text_take_until(&ahead, "./ \n");

	if (label.length < 2 || text_is_digits(label))
		return false;
	return reading->letters_w >= 3 || text_skip(&ahead, "/");
}

/* Whether the character and what follows it would make a link or a mention. */
static bool
joins(char c, const Reading *reading)
{
	switch (c)
	{
		case ':':
			return reading->rest.length == 0 || is_followed_by(reading, "/");
		case '.':
			return is_in_address(reading);
		case ']':
			return is_followed_by(reading, "(");
		case '@':
			return !text_is_alphanumeric(reading->previous) || is_followed_by(reading, "everyone") ||
				   is_followed_by(reading, "here") || is_followed_by(reading, "channel");
		default:
			return false;
	}
}

/* Append an ASCII character so that it makes no markup, link or mention. */
static void
put_harmless(ChatString *string, char c, const Reading *reading)
{
	const Chat *chat = string->chat;
	char piece[16] = {c};

	if (c != '\n' && ((unsigned char) c < ' ' || c == 0x7f))
		piece[0] = ' ';
	else if (!string->is_plain && !(string->in_code && c == '_') && is_markup(chat, c, reading))
	{
		if (chat->backslash_escapes)
			snprintf(piece, sizeof(piece), "\\%c", c);
		else
			unicode_to_utf8(c + FULL_WIDTH_OFFSET, (unsigned char *) piece);
	}
	else if (chat->entities && string->rule->kind != CHAT_NAME && (c == '&' || c == '<' || c == '>'))
		strlcpy(piece, c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;", sizeof(piece));

	/* Teams evaluates {{DATE(...)}} even in plain text. */
	if ((!string->is_plain && joins(c, reading)) || (c == '{' && is_followed_by(reading, "{")))
		strlcat(piece, ZERO_WIDTH_SPACE, sizeof(piece));
	put(string, span_of(piece));
}

static void
put_text(ChatString *string, Span text)
{
	/* The template may have put the value at the start of a line. */
	Reading reading = {.rest = text, .line_is_blank = true};

	while (reading.rest.length > 0 && !string->clipped)
	{
		Span character = take_character(&reading.rest);
		char c = *character.start;

		if (IS_HIGHBIT_SET(c))
			put(string, character);
		else
			put_harmless(string, c, &reading);
		reading.line_is_number = text_is_digits(character) && (reading.line_is_blank || reading.line_is_number);
		reading.line_is_blank = c == '\n' || ((unsigned char) c <= ' ' && reading.line_is_blank);
		reading.letters_w = (c | 0x20) == 'w' ? reading.letters_w + 1 : 0;
		reading.previous = c;
	}
}

/* The template's < turned out to open no link, so the service must not take it for one. */
static void
undo_angle(ChatString *string)
{
	string->link.form = LINK_NONE;
	string->out->len--;
	put(string, span_of(string->chat->entities ? "&lt;" : "\\<"));
}

static void
put_in_link(ChatString *string, Span text)
{
	bool entities = string->chat->entities && string->link.form != LINK_FIELD;
	StringInfoData encoded;

	initStringInfo(&encoded);
	chat_link_encode(&string->link, text, &encoded);
	for (Span rest = {encoded.data, encoded.len}; rest.length > 0;)
	{
		Span character = take_character(&rest);

		put(string, entities && *character.start == '&' ? span_of("&amp;") : character);
	}
	text_free(&encoded);
}

/* Where the template leaves all of a link's target to a value, only a URL will do: Slack takes !channel there too. */
static void
put_value(ChatString *string, Span text)
{
	ChatLink *link = &string->link;
	Span trimmed = text_trim(text, true);

	string->lacks_value |= trimmed.length == 0;
	if (link->form == LINK_NONE)
		put_text(string, text);
	else if (link->part != PART_START)
		put_in_link(string, text);
	else if (chat_link_is_url(trimmed, false))
		put_in_link(string, trimmed);
	else if (link->form == LINK_ANGLE)
	{
		undo_angle(string);
		put_text(string, text);
	}
	else
		string->lacks_value = true;
}

static bool
add_line(void *context, const JsonStep *steps, int depth, Span value)
{
	Summary *summary = context;
	StringInfo text = &summary->text;
	int start;

	if (text->len > 0)
		appendStringInfoChar(text, '\n');
	start = text->len;
	for (int i = 0; i < depth; i++)
	{
		if (steps[i].key.start != NULL)
			json_unescape(text, steps[i].key, summary->max_length);
		else
			appendStringInfo(text, "%d", steps[i].index);
		appendStringInfoString(text, i + 1 < depth ? "." : ": ");
	}
	json_append_text(text, value, summary->max_length);

	/* A value must not pass for a line of its own. */
	for (int i = start; depth > 0 && i < text->len; i++)
	{
		if (text->data[i] == '\n')
			text->data[i] = ' ';
	}
	return text->len < summary->max_length;
}

void
chat_append_value(ChatString *string, Span value)
{
	Summary summary = {.max_length = (Max(string->room, 0) + 1) * MAX_CHARACTER_BYTES};

	string->has_values = true;
	if (string->clipped)
		return;
	initStringInfo(&summary.text);
	json_visit_leaves(value, add_line, &summary);
	put_value(string, (Span){summary.text.data, summary.text.len});
	text_free(&summary.text);
}

/* What has been written after the opening quote. */
static Span
written(const ChatString *string)
{
	return (Span){string->out->data + string->start + 1, string->out->len - string->start - 1};
}

static bool
convert(ChatString *string)
{
	StringInfoData text;
	bool converted;

	initStringInfo(&text);
	text_append(&text, written(string));
	string->out->len = string->start;
	converted = string->rule->convert(text_trim((Span){text.data, text.len}, true), string->out);
	text_free(&text);
	return converted;
}

/* A scheme other than http, such as mailto:, is the template's own. */
static bool
is_whole_url(const ChatString *string)
{
	Span url = written(string);
	Span rest = url;

	return !string->clipped && !string->lacks_value &&
		   (!text_skip(&rest, "http") || chat_link_is_url(url, string->chat->host_needs_dot));
}

bool
chat_end_string(ChatString *string)
{
	if (string->rule->kind == CHAT_URL && string->has_values && !is_whole_url(string))
		return false;

	/* The services refuse a message with a blank text in it. */
	if (string->clipped)
		appendStringInfoString(string->out, ELLIPSIS);
	else if (string->is_blank && is_text(string) && (string->has_values || written(string).length == 0))
		appendStringInfoChar(string->out, '-');
	else if (string->is_blank && string->has_values)
		return false;

	if (string->rule->convert != NULL && string->has_values)
		return convert(string);
	appendStringInfoChar(string->out, '"');
	return true;
}

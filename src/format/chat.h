/*
 * chat.h
 *		What Slack, Teams and Discord take, and how text stays text in each.
 */
#ifndef VECTOR_CHAT_H
#define VECTOR_CHAT_H

#include "base/json.h"
#include "format/chat_link.h"
#include "format/chat_value.h"

typedef enum ChatKind
{
	CHAT_TEXT,	/* with markup; it must not be blank */
	CHAT_PLAIN, /* the same without markup */
	CHAT_NAME,	/* without markup, and left out if it is blank */
	CHAT_URL,
	CHAT_OTHER
} ChatKind;

/* What the strings of a key are.  The first entry that matches a place applies. */
typedef struct ChatRule
{
	const char *within; /* NULL, or the place's type, parent_key or parent_type */
	const char *keys;
	ChatKind kind;
	int characters;			/* at most */
	ChatConversion convert; /* for a name that the service wants in a certain form */
} ChatRule;

/* An object that has lost a member must still have one of these.  If not it gets another, or is left out too. */
typedef struct ChatNeed
{
	const char *object; /* its type or key; "" for the message itself */
	const char *paths;
	const char *instead;
} ChatNeed;

/* A member that objects get unless the template gives it. */
typedef struct ChatDefault
{
	const char *type; /* of the object; NULL for the message itself */
	const char *path;
	const char *member;
} ChatDefault;

typedef struct Chat
{
	const char *message;	 /* the template that serves when there is none */
	const char *before_text; /* around a template that is only a string */
	const char *after_text;
	const char *markup;		/* characters that would format text */
	const char *plain_type; /* of the objects whose text has no markup */
	bool backslash_escapes; /* otherwise markup is replaced by its full-width twin */
	bool entities;			/* & < > are written as in HTML */
	bool angle_links;		/* <target> */
	bool paren_links;		/* [label](target) */
	bool has_code;			/* `code` */
	bool host_needs_dot;	/* in a URL field */
	const ChatRule *rules;
	const ChatNeed *needs;
	const ChatDefault *defaults;
	int max_characters; /* of all limited strings together */
	int max_bytes;
} Chat;

extern const Chat chat_slack, chat_teams, chat_discord;

/* Where in a message a string stands. */
typedef struct ChatPlace
{
	Span key;
	Span type;		 /* of the enclosing object */
	Span parent_key; /* the same two for that object */
	Span parent_type;
} ChatPlace;

/* A string that is being written. */
typedef struct ChatString
{
	const Chat *chat;
	StringInfo out;
	const ChatRule *rule;
	int start; /* of its opening quote */
	int *message_room;
	int room; /* in UTF-16 code units, the strictest way to count characters */
	ChatLink link;
	bool is_plain;
	bool in_code;
	bool has_values;
	bool lacks_value; /* one is missing, or does not suit its place */
	bool is_blank;
	bool clipped;
} ChatString;

/* Writes the opening quote.  *message_room starts as max_characters. */
extern ChatString chat_string(const Chat *chat, const ChatPlace *place, StringInfo out, int *message_room);

/* Append the inside of a template's string, whose markup is meant. */
extern void chat_append_literal(ChatString *string, Span inside);

/* Append a value of the payload as its place needs it: an object or array as a line for each value in it. */
extern void chat_append_value(ChatString *string, Span value);

/* False if the service would refuse what came of it.  The caller then leaves it out. */
extern bool chat_end_string(ChatString *string);

#endif

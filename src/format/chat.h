/*
 * chat.h
 *		What Slack, Teams and Discord take, and how text stays text in each.
 */
#ifndef VECTOR_CHAT_H
#define VECTOR_CHAT_H

#include "base/json.h"

/* The most characters that the strings of a key may have.  The first entry that matches a place applies. */
typedef struct ChatLimit
{
	const char *within; /* NULL, or the place's parent_key or parent_type */
	const char *key;
	int characters;
} ChatLimit;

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
	const ChatLimit *limits;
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
	int start;
	int *message_room;
	int room;	  /* in UTF-16 code units, the strictest way to count characters */
	bool is_text; /* it is shown to people, and has a limit */
	bool is_link; /* the template asks for a URL here */
	bool is_plain;
	bool clipped;
} ChatString;

/* Writes nothing yet.  *message_room starts as max_characters. */
extern ChatString chat_string(const Chat *chat, const ChatPlace *place, StringInfo out, int *message_room);

/* Append the inside of a template's string, whose markup is meant. */
extern void chat_append_literal(ChatString *string, Span inside);

/* Append a value of the payload as mere text: an object or array as a line for each value in it. */
extern void chat_append_value(ChatString *string, Span value);

extern void chat_end_string(ChatString *string);

#endif

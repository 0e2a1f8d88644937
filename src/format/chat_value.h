/*
 * chat_value.h
 *		The places of a chat message that take no text: colours, numbers, flags and times.
 */
#ifndef VECTOR_CHAT_VALUE_H
#define VECTOR_CHAT_VALUE_H

#include "base/text.h"

/* Appends the JSON that the service wants for this text.  False, with nothing appended, if it can have none. */
typedef bool (*ChatConversion)(Span text, StringInfo out);

extern bool chat_as_integer(Span text, StringInfo out);
extern bool chat_as_boolean(Span text, StringInfo out);

/* From ISO 8601, or from seconds or milliseconds since 1970. */
extern bool chat_as_iso_time(Span text, StringInfo out);
extern bool chat_as_unix_time(Span text, StringInfo out);

/* From a number or #rrggbb, or one of the service's own names. */
extern bool chat_as_discord_colour(Span text, StringInfo out);
extern bool chat_as_slack_colour(Span text, StringInfo out);
extern bool chat_as_teams_colour(Span text, StringInfo out);

/* Discord refuses a sender's name that is blank, or could pass for its own. */
extern bool chat_as_discord_username(Span text, StringInfo out);

#endif

/*
 * chat_answer.h
 *		Where the chat services' answers mean something else than HTTP says.
 */
#ifndef VECTOR_CHAT_ANSWER_H
#define VECTOR_CHAT_ANSWER_H

#include "base/text.h"

typedef enum ChatService
{
	SERVICE_NONE,
	SERVICE_SLACK,
	SERVICE_TEAMS,
	SERVICE_DISCORD
} ChatService;

/* By the endpoint's format, or failing that by the host of a clean URL. */
extern ChatService chat_service(Span format, Span url);

/* What to append to the URL so that the answer tells whether the message was posted. */
extern const char *chat_confirmation(ChatService service, Span url);

/* The status that an answer stands for. */
extern int chat_true_status(ChatService service, int status, Span body);

/* Whether it says that the webhook was deleted. */
extern bool chat_is_gone(ChatService service, int status, Span body);

/* How long Discord asks for, in microseconds, by Retry-After, which may be NULL, and X-RateLimit-Reset-After. */
extern int64 chat_discord_wait(Span url, const char *retry_after, const char *reset_after);

#endif

/*
 * chat_services.c
 *		What Slack, Teams and Discord take.
 */
#include "c.h"

#include "format/chat.h"

/* clang-format off */
const Chat chat_slack = {
	.message = "{\"text\":\"{{$.type}}\",\"blocks\":["
		"{\"type\":\"header\",\"text\":{\"type\":\"plain_text\",\"text\":\"{{$.type}}\"}},"
		"{\"type\":\"section\",\"text\":{\"type\":\"plain_text\",\"text\":\"{{$.data}}\",\"emoji\":false}},"
		"{\"type\":\"context\",\"elements\":[{\"type\":\"plain_text\",\"text\":\"{{$.id}}\"}]}]}",
	.before_text = "{\"text\":",
	.after_text = "}",
	.markup = "*_~`",
	.plain_type = "plain_text",
	.entities = true,
	.limits = (const ChatLimit[]){
		{"header", "text", 150}, {"button", "text", 75}, {"fields", "text", 2000}, {NULL, "text", 3000},
		{NULL, "alt_text", 2000}, {NULL, "value", 2000}, {NULL, "title", 2000}, {0}},
	/* Left to itself, Slack makes links and mentions of bare words. */
	.defaults = (const ChatDefault[]){
		{NULL, "$.parse", "\"parse\":\"none\""},
		{NULL, "$.unfurl_links", "\"unfurl_links\":false"},
		{"mrkdwn", "$.verbatim", "\"verbatim\":true"}, {0}},
	.max_characters = 12000,
	.max_bytes = 100000,
};

#define TEAMS_CARD "{\"type\":\"message\",\"attachments\":[{" \
	"\"contentType\":\"application/vnd.microsoft.card.adaptive\"," \
	"\"content\":{\"type\":\"AdaptiveCard\",\"version\":\"1.2\",\"body\":["

const Chat chat_teams = {
	.message = TEAMS_CARD
		"{\"type\":\"TextBlock\",\"text\":\"{{$.type}}\",\"size\":\"Medium\",\"weight\":\"Bolder\",\"wrap\":true},"
		"{\"type\":\"RichTextBlock\",\"inlines\":[{\"type\":\"TextRun\",\"text\":\"{{$.data}}\"}]},"
		"{\"type\":\"TextBlock\",\"text\":\"{{$.id}}\",\"size\":\"Small\",\"isSubtle\":true}]}}]}",
	.before_text = TEAMS_CARD "{\"type\":\"TextBlock\",\"wrap\":true,\"text\":",
	.after_text = "}]}}]}",
	.markup = "*_~`[]<>",
	.plain_type = "TextRun",
	.limits = (const ChatLimit[]){{NULL, "text", 4000}, {NULL, "title", 4000}, {NULL, "value", 4000}, {0}},
	.defaults = (const ChatDefault[]){{0}},
	.max_characters = 6000,
	.max_bytes = 28000,
};

const Chat chat_discord = {
	.message = "{\"embeds\":[{\"title\":\"{{$.type}}\",\"description\":\"{{$.data}}\","
		"\"footer\":{\"text\":\"{{$.id}}\"},\"timestamp\":\"{{$.timestamp}}\"}]}",
	.before_text = "{\"content\":",
	.after_text = "}",
	.markup = "*_~`[]<>|\\",
	.backslash_escapes = true,
	.limits = (const ChatLimit[]){
		{NULL, "content", 2000}, {NULL, "username", 80}, {NULL, "thread_name", 100}, {NULL, "title", 256},
		{NULL, "description", 4096}, {NULL, "name", 256}, {NULL, "value", 1024}, {NULL, "text", 2048}, {0}},
	.defaults = (const ChatDefault[]){{NULL, "$.allowed_mentions", "\"allowed_mentions\":{\"parse\":[]}"}, {0}},
	/* Embeds may have 6000.  The rest is for the ellipsis that each of up to 540 later strings still gets. */
	.max_characters = 5400,
	.max_bytes = 100000,
};
/* clang-format on */

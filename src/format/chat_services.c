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
	.angle_links = true,
	.has_code = true,
	.rules = (const ChatRule[]){
		{"header", "text", CHAT_TEXT, 150},
		{"button", "text", CHAT_TEXT, 75},
		{"button", "value", CHAT_NAME, 2000},
		{"fields", "text", CHAT_TEXT, 2000},
		{NULL, "text", CHAT_TEXT, 3000},
		{NULL, "value,title", CHAT_TEXT, 2000},
		{NULL, "alt_text", CHAT_PLAIN, 2000},
		{NULL, "block_id,action_id", CHAT_NAME, 255},
		{NULL, "title_link,author_link,author_icon,footer_icon", CHAT_URL, 2000},
		{NULL, "color", CHAT_NAME, 20, chat_as_slack_colour},
		{NULL, "ts", CHAT_NAME, 40, chat_as_unix_time},
		{NULL, "emoji,verbatim,short", CHAT_NAME, 20, chat_as_boolean},
		{0}},
	.needs = (const ChatNeed[]){
		{"", "$.text,$.blocks,$.attachments", "\"text\":\"-\""},
		{"image", "$.image_url,$.slack_file"},
		{"video", "$.video_url"},
		{"link", "$.url"},
		{"button", "$.url,$.action_id,$.value"},
		{"actions", "$.elements"},
		{"context", "$.elements"},
		{0}},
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
	.paren_links = true,
	.rules = (const ChatRule[]){
		{NULL, "text,title,value", CHAT_TEXT, 4000},
		{NULL, "id,altText", CHAT_NAME, 2000},
		{NULL, "backgroundImage", CHAT_URL, 2000},
		{NULL, "color", CHAT_NAME, 20, chat_as_teams_colour},
		{NULL, "maxLines", CHAT_NAME, 20, chat_as_integer},
		{NULL, "wrap,isVisible,isSubtle,separator", CHAT_NAME, 20, chat_as_boolean},
		{0}},
	.needs = (const ChatNeed[]){
		{"Image", "$.url"},
		{"Action.OpenUrl", "$.url"},
		{"backgroundImage", "$.url"},
		{"ImageSet", "$.images"},
		{"ActionSet", "$.actions"},
		{"Container", "$.items"},
		{"AdaptiveCard", "$.body,$.actions", "\"body\":[{\"type\":\"TextBlock\",\"text\":\"-\"}]"},
		{0}},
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
	.angle_links = true,
	.paren_links = true,
	.has_code = true,
	.host_needs_dot = true,
	.rules = (const ChatRule[]){
		{NULL, "content", CHAT_TEXT, 2000},
		{NULL, "description", CHAT_TEXT, 4096},
		{"author", "name", CHAT_PLAIN, 256},
		{NULL, "title,name", CHAT_TEXT, 256},
		{NULL, "value", CHAT_TEXT, 1024},
		{NULL, "text", CHAT_PLAIN, 2048},
		{NULL, "thread_name", CHAT_PLAIN, 100},
		{NULL, "label", CHAT_PLAIN, 80},
		{NULL, "username", CHAT_NAME, 80, chat_as_discord_username},
		{"components", "url", CHAT_URL, 512},
		{NULL, "color,accent_color", CHAT_NAME, 20, chat_as_discord_colour},
		{NULL, "timestamp", CHAT_NAME, 40, chat_as_iso_time},
		{NULL, "flags", CHAT_NAME, 20, chat_as_integer},
		{NULL, "inline,tts", CHAT_NAME, 20, chat_as_boolean},
		{0}},
	.needs = (const ChatNeed[]){
		{"", "$.content,$.embeds,$.components,$.poll", "\"content\":\"-\""},
		{"embeds", "$.title,$.description,$.fields,$.image,$.thumbnail,$.author,$.footer"},
		{"image", "$.url"},
		{"thumbnail", "$.url"},
		{"components", "$.url,$.custom_id,$.components,$.content"},
		{0}},
	.defaults = (const ChatDefault[]){{NULL, "$.allowed_mentions", "\"allowed_mentions\":{\"parse\":[]}"}, {0}},
	/* Embeds may have 6000.  The rest is for the ellipsis that each of up to 540 later strings still gets. */
	.max_characters = 5400,
	.max_bytes = 100000,
};
/* clang-format on */

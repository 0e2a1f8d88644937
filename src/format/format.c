/*
 * format.c
 *		The bodies that an endpoint can ask for.
 */
#include "c.h"

#include "format/format.h"

typedef struct Form
{
	StringInfo out;
	int start;
	int max_length;
	StringInfoData text; /* of the field's name or value, before it is encoded */
} Form;

/* before ends with the string's opening quote, and the next member's begins with the closing one. */
static void
append_member(StringInfo out, const char *before, Span value)
{
	appendStringInfoString(out, before);
	text_append(out, value);
}

static void
append_tenant(StringInfo out, const Event *event)
{
	if (event->tenant.length > 0)
	{
		appendStringInfoString(out, "\",\"tenant\":\"");
		json_escape(out, event->tenant);
	}
}

static void
close_envelope(StringInfo out, const Event *event)
{
	appendStringInfoString(out, event->is_test ? ",\"test\":true}" : "}");
}

static TemplateProblem
fill(Span template, const Event *event, const Chat *chat, int max_bytes, StringInfo out)
{
	StringInfoData document;
	TemplateProblem problem;

	initStringInfo(&document);
	append_member(&document, "{\"id\":\"", event->id);
	append_member(&document, "\",\"type\":\"", event->type);
	append_member(&document, "\",\"timestamp\":\"", event->timestamp);
	append_tenant(&document, event);
	append_member(&document, "\",\"data\":", event->data);
	close_envelope(&document, event);
	problem = template_render(template, (Span){document.data, document.len}, chat, max_bytes, out);
	text_free(&document);
	return problem;
}

static TemplateProblem
write_json(const Layout *layout, const Event *event, StringInfo out)
{
	if (layout->template.length > 0)
		return fill(layout->template, event, NULL, layout->max_bytes, out);
	if (layout->envelope)
	{
		append_member(out, "{\"type\":\"", event->type);
		append_member(out, "\",\"timestamp\":\"", event->timestamp);
		append_member(out, "\",\"data\":", event->data);
		close_envelope(out, event);
	}
	else
		text_append(out, event->data);
	return TEMPLATE_OK;
}

/* In UTF-8.  A CloudEvent's attribute cannot hold one. */
static bool
has_control_character(Span text)
{
	for (size_t i = 0; i < text.length; i++)
	{
		uint8 c = (uint8) text.start[i];

		if (c < ' ' || c == 0x7f || (i > 0 && (uint8) text.start[i - 1] == 0xc2 && c < 0xa0))
			return true;
	}
	return false;
}

/* CloudEvents 1.0 in structured mode. */
static TemplateProblem
write_cloudevent(const Layout *layout, const Event *event, StringInfo out)
{
	Layout bare = *layout;
	TemplateProblem problem;

	bare.envelope = false;
	append_member(out, "{\"specversion\":\"1.0\",\"source\":\"/webhooks\",\"id\":\"", event->id);
	append_member(out, "\",\"type\":\"", event->type);
	append_member(out, "\",\"time\":\"", event->timestamp);
	if (!has_control_character(event->tenant))
		append_tenant(out, event);
	appendStringInfoString(out, "\",\"datacontenttype\":\"application/json\",\"data\":");
	problem = write_json(&bare, event, out);
	close_envelope(out, event);
	return problem;
}

/* Move the form's text to its body. */
static void
encode_text(Form *form)
{
	static const char hex[] = "0123456789ABCDEF";

	for (int i = 0; i < form->text.len; i++)
	{
		unsigned char c = form->text.data[i];

		if (text_is_alphanumeric((char) c) || c == '-' || c == '_' || c == '.')
			appendStringInfoChar(form->out, (char) c);
		else
			text_append(form->out, (Span){(char[]){'%', hex[c >> 4], hex[c & 15]}, 3});
	}
	resetStringInfo(&form->text);
}

/* Names nest as PHP, Rails and Express read them: data[items][0][sku]. */
static bool
add_field(void *context, const JsonStep *steps, int depth, Span value)
{
	Form *form = context;
	bool has_name = depth > 0 && steps[0].key.start != NULL;

	if (form->out->len > form->start)
		appendStringInfoChar(form->out, '&');
	if (has_name)
		json_unescape(&form->text, steps[0].key, form->max_length);
	else
		appendStringInfoString(&form->text, "data");
	for (int i = has_name; i < depth; i++)
	{
		appendStringInfoChar(&form->text, '[');
		if (steps[i].key.start != NULL)
			json_unescape(&form->text, steps[i].key, form->max_length);
		else
			appendStringInfo(&form->text, "%d", steps[i].index);
		appendStringInfoChar(&form->text, ']');
	}
	encode_text(form);

	appendStringInfoChar(form->out, '=');
	if (!text_equals(value, span_of("null")))
		json_append_text(&form->text, value, form->max_length);
	encode_text(form);
	return form->out->len < form->max_length;
}

static TemplateProblem
write_form(const Layout *layout, const Event *event, StringInfo out)
{
	Form form = {.out = out, .start = out->len, .max_length = out->len + layout->max_bytes};
	StringInfoData json;
	TemplateProblem problem;

	initStringInfo(&json);
	initStringInfo(&form.text);
	problem = write_json(layout, event, &json);
	if (problem == TEMPLATE_OK)
		json_visit_leaves((Span){json.data, json.len}, add_field, &form);
	text_free(&json);
	text_free(&form.text);
	return out->len < form.max_length ? problem : TEMPLATE_TOO_LONG;
}

static TemplateProblem
write_chat(const Layout *layout, const Event *event, StringInfo out)
{
	const Chat *chat = layout->format->chat;
	Span given = layout->template;
	bool is_text = json_peek(&given) == '"';
	StringInfoData template;
	TemplateProblem problem;

	initStringInfo(&template);
	append_member(&template, is_text ? chat->before_text : "", given.length > 0 ? given : span_of(chat->message));
	appendStringInfoString(&template, is_text ? chat->after_text : "");
	problem = fill((Span){template.data, template.len}, event, chat, chat->max_bytes, out);
	text_free(&template);
	return problem;
}

static const Format formats[] = {
	{"json", "application/json", write_json},
	{"form", "application/x-www-form-urlencoded", write_form},
	{"cloudevents", "application/cloudevents+json", write_cloudevent},
	{"slack", "application/json", write_chat, &chat_slack},
	{"teams", "application/json", write_chat, &chat_teams},
	{"discord", "application/json", write_chat, &chat_discord},
};

const Format *
format_find(Span name)
{
	for (size_t i = 0; i < lengthof(formats); i++)
	{
		if (text_equals(name, span_of(formats[i].name)))
			return &formats[i];
	}
	return NULL;
}

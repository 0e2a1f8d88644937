/* Templates and formats: what they make, and the bounds on making it. */
#include "c.h"

#include "check.h"
#include "format/chat_answer.h"
#include "format/format.h"

static StringInfoData out;

static TemplateProblem
write_body(const char *format, const char *template, const char *data)
{
	Layout layout = {format_find(span_of(format)), span_of(template), false, 1000};
	Event event = {span_of("i"), span_of("a.b"), span_of("now"), span_of(""), span_of(data)};

	resetStringInfo(&out);
	return layout.format->write(&layout, &event, &out);
}

static bool
makes(const char *format, const char *template, const char *data, const char *expected)
{
	if (write_body(format, template, data) == TEMPLATE_OK && strstr(out.data, expected) != NULL)
		return true;
	fprintf(stderr, "made %s\n", out.data);
	return false;
}

static char *
repeat(const char *before, const char *text, int count, const char *after)
{
	static StringInfoData results[2];
	static int turn;
	StringInfo result = &results[turn++ % 2];

	if (result->data == NULL)
		initStringInfo(result);
	resetStringInfo(result);
	appendStringInfoString(result, before);
	for (int i = 0; i < count; i++)
		appendStringInfoString(result, text);
	appendStringInfoString(result, after);
	return result->data;
}

static void
check_paths(void)
{
	const char *data = " { \"x\" : \"}\\\"\" , \"a b\" : [ [ ] , {\"\\u00e9\": -1e999} ] } ";

	CHECK(makes("json", "[\"{{$.data.\\\"a b\\\"[1].\xc3\xa9}}\"]", data, "[-1e999]"));
	CHECK(makes("json", "[\"{{{$.data.x}}}\"]", data, "[\"{}\\\"}\"]"));
	CHECK(makes("json", "[\"{{$.data.x[0]}}\", \"{{$.data[0]}}!\", \"{{$.tenant}}\"]", data, "[null,\"!\",null]"));
	CHECK(makes("json", "[\"{{$.data.n}}\", \"{{$.data.n}}\", \"{{$.data.o.a}}\"]",
				"{\"n\": 1, \"o\": {\"a\": 1}, \"\\u006e\": 2, \"o\": {}}", "[2,2,null]"));
	CHECK(makes("form", "", "[1, {}, [\"a b\"]]", "data%5B0%5D=1&data%5B1%5D=%7B%7D&data%5B2%5D%5B0%5D=a%20b"));
}

static void
check_bounds(void)
{
	CHECK(write_body("json", repeat("\"", "{{$.data}}", 200, "\""), "123456") == TEMPLATE_TOO_LONG);
	CHECK(write_body("json", repeat("\"", "{{$.data.y}}", 20, "\""), repeat("{", "\"a\":0,", 40000, "\"z\":1}")) ==
		  TEMPLATE_OK);
	CHECK(write_body("json", repeat("\"", "{{$.data.y}}", 900, "\""), repeat("{", "\"a\":0,", 40000, "\"z\":1}")) ==
		  TEMPLATE_TOO_COSTLY);
	CHECK(write_body("json", repeat("\"", "{{$.data.a}}", 900, "\""),
					 repeat("{\"a\":0,\"z\":[", "0,", 120000, "0]}")) == TEMPLATE_OK);

	/* A form repeats a name for each value under it. */
	CHECK(write_body("form", "", repeat(repeat("{\"", "k", 500, "\":["), "0,", 50000, "0]}")) == TEMPLATE_TOO_LONG);
	CHECK(out.len < 3000);
	CHECK(write_body("slack", "", repeat("", "[", 100000, "")) == TEMPLATE_OK);
}

static void
check_chat(void)
{
	const char *text = "\"{{$.data}}\"";

	CHECK(makes("discord", text, "\"ann_lee@x.test paid -1.50 at 10:30\"", "\"ann_lee@x.test paid -1.50 at 10:30\""));
	CHECK(makes("discord", text, "\"1. *a* \\\\\"", "\"1\\\\. \\\\*a\\\\* \\\\\\\\\""));
	CHECK(makes("discord", "{\"color\": \"{{$.data}}\", \"content\": \"{{$.data}}\"}", "7",
				"{\"color\":7,\"content\":\"7\",\"allowed_mentions\""));
	CHECK(makes("discord", "{\"url\": \"{{$.data}}\", \"allowed_mentions\": {}}", "\"https://x.test/_\"",
				"{\"url\":\"https://x.test/_\",\"allowed_mentions\":{}}"));
	CHECK(makes("slack", "", "{\"a\": \"1\\nb: 2\"}", "\"a: 1 b: 2\""));

	/* A cut falls between escapes, never inside one. */
	CHECK(makes("slack", "{\"type\": \"header\", \"text\": {\"text\": \"{{$.data}}\"}}", repeat("\"", "&", 99, "\""),
				repeat("\"", "&amp;", 29, "\xe2\x80\xa6\"")));
}

static bool
names_tenant(const char *tenant)
{
	Layout layout = {format_find(span_of("cloudevents")), span_of(""), false, 1000};
	Event event = {span_of("i"), span_of("a.b"), span_of("now"), span_of(tenant), span_of("1")};

	resetStringInfo(&out);
	return layout.format->write(&layout, &event, &out) == TEMPLATE_OK && strstr(out.data, "\"tenant\"") != NULL;
}

static void
check_links(void)
{
	const char *slack = "\"<https://x.test/o/{{$.data}}|Open {{$.data}}>\"";
	const char *whole = "\"<{{$.data}}|Open>\"";

	CHECK(makes("slack", slack, "\"ab_-9\"", "<https://x.test/o/ab_-9|Open ab\xef\xbc\xbf-9>"));
	CHECK(makes("slack", slack, "\"a|b> <!here\"", "/o/a%7Cb%3E%20%3C%21here|Open a|b&gt; &lt;!here>"));
	CHECK(makes("slack", slack, "\"ann/repo\"", "/o/ann/repo|"));
	CHECK(makes("slack", slack, "\"../out\"", "/o/..%2Fout|"));
	CHECK(makes("slack", whole, "\" https://x.test/?a=1&b=|> \"", "<https://x.test/?a=1&amp;b=%7C%3E|Open>"));
	CHECK(makes("slack", whole, "\"!channel\"", "\"&lt;!channel|Open>\""));
	CHECK(makes("slack", "\"<mailto:{{$.data}}|Mail> <@{{$.type}}>\"", "\"a+b@x.test\"",
				"<mailto:a+b@x.test|Mail> <@a.b>"));
	CHECK(makes("slack", "\"<https://{{$.data}}.x.test>\"", "\"evil.test/\"", "<https://evil.test%2F.x.test>"));

	CHECK(makes("discord", "\"[{{$.data}}](https://x.test/?q={{$.data}}) {{$.data}}\"", "\"*a) b/c\"",
				"[\\\\*a) b/c](https://x.test/?q=%2Aa%29%20b%2Fc) \\\\*a) b/c"));
	CHECK(makes("teams", "\"[a]({{$.data}})\"", "\"javascript:x\"", "[a]()"));
	CHECK(makes("discord", "\"https://x.test/{{$.data}} `{{$.data}}`\"", "\"_a_-9\"", "x.test/%5Fa_-9 `_a_-9`"));
	CHECK(makes("discord", "{\"footer\": {\"text\": \"{{$.data}}\"}}", "\"_a*\"", "\"_a*\""));
}

static void
check_conversions(void)
{
	const char *embed =
		"{\"title\": \"t\", \"color\": \"{{$.data}}\", \"timestamp\": \"{{$.data}}\", \"inline\": \"{{$.data}}\"}";

	CHECK(makes("discord", embed, "\"#F00\"", "{\"title\":\"t\",\"color\":16711680,\"content"));
	CHECK(makes("discord", embed, "1700000000000", "\"t\",\"timestamp\":\"2023-11-14T22:13:20Z\",\"content"));
	CHECK(makes("discord", embed, "\"2024-01-01 05:30:00+05:30\"", "\"t\",\"timestamp\":\"2024-01-01T00:00:00Z\""));
	CHECK(makes("discord", embed, "\"2024-01-01T00:00:00.25Z\"", "\"2024-01-01T00:00:00.25Z\""));
	CHECK(makes("discord", embed, "\"2023-02-30T00:00:00Z\"", "\"t\",\"content"));
	CHECK(makes("discord", embed, "\"True\"", "\"t\",\"inline\":true,\"content"));
	CHECK(makes("slack", "{\"color\": \"{{$.data}}\"}", "255", "\"#0000ff\""));
}

static ChatService
service_of(const char *url)
{
	return chat_service(span_of("json"), span_of(url));
}

static void
check_answers(void)
{
	CHECK(service_of("https://ptb.discord.com/api/webhooks/1/t") == SERVICE_DISCORD);
	CHECK(service_of("https://hooks.slack-gov.com:443/services/t") == SERVICE_SLACK);
	CHECK(service_of("https://notdiscord.com/") == SERVICE_NONE &&
		  service_of("https://x.test/discord.com") == SERVICE_NONE);

	CHECK(chat_discord_wait(span_of("/api/webhooks/1/t"), "1800", "1.75") == 1800000);
	CHECK(chat_discord_wait(span_of("/api/v10/webhooks/1/t"), "1337", "64.57") == 1337000000);
	CHECK(chat_discord_wait(span_of("/"), NULL, "nan") == 0 && chat_discord_wait(span_of("/"), "-1", "inf") > 0);
}

int
main(void)
{
	initStringInfo(&out);
	check_paths();
	check_bounds();
	check_chat();
	CHECK(names_tenant("\xc2\xa3 \xc4\x85") && !names_tenant("a\tb") && !names_tenant("\xc2\x85"));
	check_links();
	check_answers();
	check_conversions();
	return 0;
}

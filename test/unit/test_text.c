/* Event types, and answers shown as text. */
#include "c.h"

#include "args/event_type.h"
#include "check.h"

static bool
matches(const char *subscription, const char *type)
{
	CHECK(event_type_is_valid(span_of(subscription), true) && event_type_is_valid(span_of(type), false));
	return event_type_matches(span_of(subscription), span_of(type));
}

static bool
escapes_to(const char *bytes, size_t length, const char *expected)
{
	char out[128];

	return text_escape_bytes((Span){bytes, length}, out) == strlen(expected) && strcmp(out, expected) == 0;
}

int
main(void)
{
	static const char *const invalid[] = {"",	".",   "a.",	".a",	"a..b", "a b",
										  "a*", "*.a", "a.*.b", "a.**", "a\"",	"\xc3\xa9"};
	char long_type[MAX_EVENT_TYPE_LENGTH + 1];

	for (size_t i = 0; i < lengthof(invalid); i++)
		CHECK(!event_type_is_valid(span_of(invalid[i]), true));
	CHECK(!event_type_is_valid(span_of("a.*"), false));
	memset(long_type, 'a', sizeof(long_type));
	CHECK(event_type_is_valid((Span){long_type, MAX_EVENT_TYPE_LENGTH}, false));
	CHECK(!event_type_is_valid((Span){long_type, MAX_EVENT_TYPE_LENGTH + 1}, false));

	CHECK(matches("*", "a") && matches("A-b_1.c", "A-b_1.c"));
	CHECK(matches("invoice.*", "invoice.paid") && matches("invoice.*", "invoice.line.added"));
	CHECK(!matches("invoice.*", "invoice") && !matches("invoice.*", "invoices.paid"));
	CHECK(!matches("invoice", "invoice.paid") && !matches("invoice", "Invoice"));

	CHECK(escapes_to("\x89PNG\0!", 6, "\\x89PNG\\x00!"));
	CHECK(escapes_to("Zo\xc3\xab \xe6\x97", 7, "Zo\xc3\xab \\xe6\\x97"));
	CHECK(escapes_to("\xed\xa0\x80\xc0\xaf", 5, "\\xed\\xa0\\x80\\xc0\\xaf"));
	return 0;
}

#include "c.h"

#include "check.h"
#include "net/host_list.h"

static HostList list;
static Span bad;

static bool
has(const char *host)
{
	return host_list_contains(&list, span_of(host));
}

int
main(void)
{
	CHECK(host_list_parse(" Example.com., .corp,*.lan  10.0.0.0/8;[::1]", &list, &bad));
	CHECK(has("example.com") && has("a.b.example.com.") && has("corp") && has("x.lan") && has("10.2.3.4") &&
		  has("[::1]"));
	CHECK(!has("badexample.com") && !has("example.com.evil.test") && !has("11.0.0.1") && !has("com") && !has(""));

	CHECK(host_list_parse("", &list, &bad) && !has("example.com"));
	CHECK(host_list_parse("*", &list, &bad) && has("example.com") && has("10.0.0.1"));
	CHECK(!host_list_parse("a, b:8080", &list, &bad) && text_equals(bad, span_of("b:8080")));
	CHECK(!host_list_parse("10.0.0.0/33", &list, &bad) && !host_list_parse("10.*", &list, &bad));
	return 0;
}

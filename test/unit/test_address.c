/* The address guard, on the edges of each range.  Nothing here connects anywhere. */
#include "c.h"

#include "check.h"
#include "net/address.h"

static const char *const blocked[] = {
	"0.0.0.0", "0.255.255.255", "10.0.0.0", "10.255.255.255", "100.64.0.0", "100.127.255.255", "127.0.0.1",
	"127.255.255.255", "169.254.0.0", "169.254.255.255", "172.16.0.0", "172.31.255.255", "192.0.0.8", "192.0.2.1",
	"192.88.99.1", "192.168.0.0", "192.168.255.255", "198.18.0.0", "198.19.255.255", "198.51.100.1", "203.0.113.1",
	"224.0.0.0", "240.0.0.0", "255.255.255.255", "::", "::1", "[::1]", "fc00::", "fdff::1", "fe80::1", "fec0::1",
	"ff02::1", "100::1", "2001:db8::1", "3fff::1",
	/* Mapped, compatible, translated, NAT64, local NAT64, 6to4 and Teredo forms. */
	"::ffff:127.0.0.1", "::ffff:a00:1", "::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1",
	"2002:7f00:1::", "2002:c0a8:101::1", "2001:0:101:101::80ff:fffe"};

static const char *const allowed[] = {
	"1.0.0.0",		  "9.255.255.255",	  "11.0.0.0",	 "100.63.255.255",	"100.128.0.0", "126.255.255.255",
	"128.0.0.0",	  "169.253.255.255",  "169.255.0.0", "172.15.255.255",	"172.32.0.0",  "192.167.255.255",
	"192.169.0.0",	  "198.17.255.255",	  "198.20.0.0",	 "223.255.255.255", "2001:200::1", "2600::1",
	"::ffff:1.0.0.1", "64:ff9b::1.0.0.1", "2002:100:1::"};

static bool
is_allowed(const char *text, const char *exceptions)
{
	NetworkList list;
	Address address;
	Span bad;

	CHECK(network_list_parse(exceptions, &list, &bad));
	CHECK(address_parse(span_of(text), &address));
	return address_is_allowed(&address, &list);
}

static bool
list_fails_at(const char *text, const char *item)
{
	NetworkList list;
	Span bad;

	return !network_list_parse(text, &list, &bad) && text_equals(bad, span_of(item));
}

int
main(void)
{
	for (size_t i = 0; i < lengthof(blocked); i++)
		CHECK(!is_allowed(blocked[i], ""));
	for (size_t i = 0; i < lengthof(allowed); i++)
		CHECK(is_allowed(allowed[i], ""));

	CHECK(is_allowed("10.1.127.255", " 127.0.0.1 ,\t10.1.0.0/17,"));
	CHECK(!is_allowed("10.1.128.0", " 127.0.0.1 ,\t10.1.0.0/17,"));
	CHECK(!is_allowed("127.0.0.2", "127.0.0.1"));
	CHECK(is_allowed("127.0.0.2", "127.0.0.1/8"));
	CHECK(is_allowed("::ffff:10.0.0.1", "10.0.0.0/8"));
	CHECK(is_allowed("64:ff9b::10.0.0.1", "10.0.0.0/8"));
	CHECK(is_allowed("fd00::5", "::1 fd00::/8"));
	CHECK(!is_allowed("::1", "0.0.0.0/0"));

	CHECK(list_fails_at("10.0.0.0/8, 10.0.0.0/33", "10.0.0.0/33"));
	CHECK(list_fails_at("::/129", "::/129"));
	CHECK(list_fails_at("10.0.0.0/", "10.0.0.0/"));
	CHECK(list_fails_at("10.0.0.0/-1", "10.0.0.0/-1"));
	CHECK(list_fails_at("localhost", "localhost"));
	return 0;
}

/*
 * connection.c
 *		A relay's connection string.
 *
 * By default libpq believes whoever answers.  So a string for another host gets
 * sslmode=verify-full when it is stored, unless it names a mode.
 */
#include "postgres.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "libpq-fe.h"

#include "args/input.h"
#include "base/compat.h"
#include "store/values.h"
#include "worker/http/trust.h"
#include "worker/relay/connection.h"

#define MAX_CONNECTION_BYTES 8192

PG_FUNCTION_INFO_V1(vector_webhooks_clean_connection);

/* An empty string if it is not given. */
static const char *
option(const PQconninfoOption *options, const char *keyword)
{
	while (options->keyword != NULL && strcmp(options->keyword, keyword) != 0)
		options++;
	return options->val != NULL ? options->val : "";
}

static bool
is_this_host(const char *host)
{
	struct in_addr address;

	return host[0] == '/' || host[0] == '@' || pg_strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
		   (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static bool
has_other_host(const char *list)
{
	Span host;

	while (text_next_item(&list, ",", &host))
	{
		if (!is_this_host(pnstrdup(host.start, host.length)))
			return true;
	}
	return false;
}

static bool
needs_sslmode(const PQconninfoOption *options)
{
	return option(options, "sslmode")[0] == '\0' &&
		   (has_other_host(option(options, "host")) || has_other_host(option(options, "hostaddr")) ||
			option(options, "service")[0] != '\0');
}

/* A later keyword overrides an earlier one. */
static Span
with_verification(const PQconninfoOption *options)
{
	StringInfo text = makeStringInfo();

	for (; options->keyword != NULL; options++)
	{
		if (options->val == NULL)
			continue;
		appendStringInfo(text, "%s='", options->keyword);
		for (const char *c = options->val; *c != '\0'; c++)
			appendStringInfo(text, "%s%c", *c == '\'' || *c == '\\' ? "\\" : "", *c);
		appendStringInfoString(text, "' ");
	}
	appendStringInfoString(text, "sslmode=verify-full");
	return span_of(text->data);
}

/* libpq's own message is left out, since it can quote the password. */
Datum
vector_webhooks_clean_connection(PG_FUNCTION_ARGS)
{
	Span given = input_trim(value_text(PG_GETARG_DATUM(0)));
	PQconninfoOption *options = NULL;

	if (given.length > 0 && given.length <= MAX_CONNECTION_BYTES)
		options = PQconninfoParse(pnstrdup(given.start, given.length), NULL);
	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("connection is not a libpq connection string"),
				errhint("Write it like host=db.example.com dbname=app user=vector_relay password=..., or as a "
						"postgresql:// URI with the password percent-encoded and only libpq's parameters."));
	if (needs_sslmode(options))
		given = with_verification(options);
	PQconninfoFree(options);
	return value_of_text(given);
}

/* Where libpq looks when a string names no sslrootcert. */
static bool
libpq_has_authorities(void)
{
	char home[MAXPGPATH];

	return getenv("PGSSLROOTCERT") != NULL ||
		   (get_home_path(home) && access(psprintf("%s/.postgresql/root.crt", home), F_OK) == 0);
}

/*
 * Only for verify-full.  With a file, the mode "require" would begin to verify, and "verify-ca" trust any site.  Not
 * for a service, whose own sslrootcert ours would override.
 */
const char *
connection_default_authorities(const char *connection)
{
	PQconninfoOption *options = PQconninfoParse(connection, NULL);
	bool lacks_them = options != NULL && strcmp(option(options, "sslmode"), "verify-full") == 0 &&
					  option(options, "sslrootcert")[0] == '\0' && option(options, "service")[0] == '\0';

	PQconninfoFree(options);
	return lacks_them && !libpq_has_authorities() ? trust_file() : NULL;
}

const char *
connection_advice(const char *error)
{
	if (strstr(error, "certificate verify failed") != NULL || strstr(error, "root certificate file") != NULL)
		return "The relay lacks the certificate of the server's authority: get it from the provider, and name its file "
			   "with sslrootcert= in the connection string.";
	if (strstr(error, "but SSL was required") != NULL)
		return "Turn ssl on in that server, or add sslmode=disable to the connection string if the network is safe.";
	return NULL;
}

/*
 * settings.c
 *		The vector.* settings.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "net/traceparent.h"
#include "settings.h"

#define KILOBYTE 1024
#define MINUTE_MS 60000

Settings settings;

static char *retry_schedule_text;
static char *allowed_networks_text;
static char *internal_networks_text;
static char *no_proxy_text;
static char *otlp_headers_text;
static emit_log_hook_type next_emit_log_hook;

static const char *const confidential_settings[] = {"vector.proxy",			"vector.smtp_url", "vector.smtp_user",
													"vector.smtp_password", "vector.otlp_url", "vector.otlp_headers"};

static bool
keep_as_extra(const void *parsed, size_t size, void **extra)
{
	*extra = GUC_EXTRA_ALLOC(size);
	if (*extra == NULL)
		return false;
	memcpy(*extra, parsed, size);
	return true;
}

/* A bare number could mean seconds as well as milliseconds, so the unit is required. */
static bool
parse_wait(Span item, int64 *wait)
{
	char text[64];
	double ms;

	if (!text_copy(item, text, sizeof(text)) || isdigit((unsigned char) text[item.length - 1]) ||
		!parse_real(text, &ms, GUC_UNIT_MS, NULL) || ms < 0 || ms * 1000 > (double) MAX_RETRY_WAIT)
		return false;
	*wait = (int64) (ms * 1000);
	return true;
}

static bool
check_retry_schedule(char **value, void **extra, GucSource source)
{
	RetrySchedule schedule = {0};
	const char *rest = *value;
	Span item;

	while (text_next_item(&rest, ",", &item))
	{
		if (schedule.count == MAX_RETRIES || !parse_wait(item, &schedule.waits[schedule.count++]))
		{
			GUC_check_errdetail("Could not use \"%.*s\".", (int) item.length, item.start);
			GUC_check_errhint(
				"List up to %d waits of at most 30d, each with a unit (ms, s, min, h, d), like 5s,5min,2h.",
				MAX_RETRIES);
			return false;
		}
	}
	return keep_as_extra(&schedule, sizeof(schedule), extra);
}

static void
assign_retry_schedule(const char *value, void *extra)
{
	settings.retry_schedule = extra;
}

static bool
check_networks(char **value, void **extra, GucSource source)
{
	NetworkList list = {0};
	Span bad;

	if (!network_list_parse(*value, &list, &bad))
	{
		GUC_check_errdetail("Could not use \"%.*s\".", (int) bad.length, bad.start);
		GUC_check_errhint("List up to %d networks or addresses, like 10.0.0.0/8, ::1.", MAX_NETWORKS);
		return false;
	}
	return keep_as_extra(&list, sizeof(list), extra);
}

static void
assign_allowed_networks(const char *value, void *extra)
{
	settings.reach.allowed = extra;
}

static void
assign_internal_networks(const char *value, void *extra)
{
	settings.reach.internal = extra;
}

static bool
check_no_proxy(char **value, void **extra, GucSource source)
{
	HostList list;
	Span bad;

	if (!host_list_parse(*value, &list, &bad))
	{
		GUC_check_errdetail("Could not use \"%.*s\".", (int) bad.length, bad.start);
		GUC_check_errhint("List hosts, domains or networks without ports, like example.com, .corp, 10.0.0.0/8.");
		return false;
	}
	return keep_as_extra(&list, sizeof(list), extra);
}

static void
assign_no_proxy(const char *value, void *extra)
{
	settings.no_proxy = extra;
}

static bool
check_otlp_headers(char **value, void **extra, GucSource source)
{
	HeaderList list = {0};

	if (!header_list_parse(*value, &list))
	{
		/* The usual message would quote the value. */
		GUC_check_errmsg("invalid value for vector.otlp_headers");
		GUC_check_errhint(
			"List up to %d headers in %d bytes, like api-key=abc, team=shop. In a value, write a comma as %%2C.",
			MAX_LISTED_HEADERS, MAX_HEADER_LIST_BYTES);
		return false;
	}
	return keep_as_extra(&list, sizeof(list), extra);
}

static void
assign_otlp_headers(const char *value, void *extra)
{
	settings.otlp_headers = extra;
}

static bool
check_trimmed(char **value, void **extra, GucSource source)
{
	Span trimmed = text_trim(span_of(*value), true);

	memmove(*value, trimmed.start, trimmed.length);
	(*value)[trimmed.length] = '\0';
	return true;
}

static bool
check_server_url(char **value, void **extra, GucSource source)
{
	CURLU *url;
	CURLUcode code;

	check_trimmed(value, extra, source);
	if (**value == '\0')
		return true;

	url = curl_url();
	code = curl_url_set(url, CURLUPART_URL, *value, CURLU_NON_SUPPORT_SCHEME | CURLU_GUESS_SCHEME);
	curl_url_cleanup(url);
	if (code == CURLUE_OK)
		return true;

	/* The usual message would quote the value, password and all. */
	GUC_check_errmsg("invalid URL for vector.proxy, vector.smtp_url or vector.otlp_url: %s", curl_url_strerror(code));
	GUC_check_errhint("Write it like scheme://host:port.");
	return false;
}

static bool
check_otlp_url(char **value, void **extra, GucSource source)
{
	if (!check_server_url(value, extra, source))
		return false;
	if (**value == '\0' || pg_strncasecmp(*value, "http://", 7) == 0 || pg_strncasecmp(*value, "https://", 8) == 0)
		return true;
	GUC_check_errmsg("vector.otlp_url does not begin with http:// or https://");
	GUC_check_errhint("Name the collector's OTLP/HTTP port, like http://localhost:4318.");
	return false;
}

/* The value comes from a stranger's request, and an error would abort the application's transaction. */
static bool
check_traceparent(char **value, void **extra, GucSource source)
{
	char clean[TRACEPARENT_LENGTH + 1] = "";

	if (text_trim(span_of(*value), true).length > 0 && !traceparent_clean(span_of(*value), clean))
	{
		ereport(WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("ignoring a malformed vector.traceparent"),
				errhint("Write it like 00-<32 hex digits>-<16 hex digits>-01."));
		clean[0] = '\0';
	}
	strlcpy(*value, clean, strlen(*value) + 1);
	return true;
}

/* A reload logs each new value.  Keep credentials out of that. */
static void
hide_confidential_settings(ErrorData *error)
{
	if (error->message_id != NULL && strcmp(error->message_id, "parameter \"%s\" changed to \"%s\"") == 0)
	{
		for (size_t i = 0; i < lengthof(confidential_settings); i++)
		{
			if (strstr(error->message, confidential_settings[i]) != NULL)
			{
				error->output_to_server = false;
				return;
			}
		}
	}
	if (next_emit_log_hook)
		next_emit_log_hook(error);
}

static void
define_int(const char *name, const char *description, int *variable, int value, int low, int high, int unit)
{
	DefineCustomIntVariable(name, description, NULL, variable, value, low, high, PGC_SIGHUP, unit, NULL, NULL, NULL);
}

static void
define_text(const char *name, const char *description, char **variable, int flags, GucStringCheckHook check)
{
	DefineCustomStringVariable(name, description, NULL, variable, "", PGC_SIGHUP, flags, check, NULL, NULL);
}

static void
define_delivery_settings(void)
{
	DefineCustomBoolVariable("vector.enabled", "Sends webhooks. When off, messages are accepted and wait.", NULL,
							 &settings.enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	define_int("vector.workers", "Delivery workers for each database.", &settings.workers, 1, 1, MAX_DELIVERY_WORKERS,
			   0);
	define_int("vector.concurrency", "Requests in flight for each worker.", &settings.concurrency, 1024, 1, 16384, 0);
	define_int("vector.endpoint_concurrency", "Requests in flight for each endpoint.", &settings.endpoint_concurrency,
			   32, 1, 16384, 0);
	define_int("vector.request_timeout", "Time allowed for one request.", &settings.request_timeout_ms, 15000, 1,
			   10 * MINUTE_MS, GUC_UNIT_MS);
	DefineCustomStringVariable("vector.retry_schedule", "Waits between the attempts of a delivery.", NULL,
							   &retry_schedule_text, "5s,5min,30min,2h,5h,10h,10h", PGC_SIGHUP, GUC_LIST_INPUT,
							   check_retry_schedule, assign_retry_schedule, NULL);
	define_int("vector.max_payload_size", "Largest payload accepted.", &settings.max_payload_size, 256 * KILOBYTE, 1,
			   16 * KILOBYTE * KILOBYTE, GUC_UNIT_BYTE);
	define_int("vector.max_response_size", "Bytes of each answer kept in the log.", &settings.max_response_size,
			   2 * KILOBYTE, 0, KILOBYTE * KILOBYTE, GUC_UNIT_BYTE);
	define_int("vector.function_timeout", "Time allowed for a user's function that a worker runs.",
			   &settings.function_timeout_ms, 30000, 1, 60 * MINUTE_MS, GUC_UNIT_MS);
}

static void
define_sending_settings(void)
{
	static const struct config_enum_entry choices[] = {{"allow", UNKNOWN_TYPES_ALLOW, false},
													   {"warn", UNKNOWN_TYPES_WARN, false},
													   {"error", UNKNOWN_TYPES_ERROR, false},
													   {NULL, 0, false}};

	DefineCustomEnumVariable("vector.unknown_event_types", "What sending a type that the catalogue lacks does.", NULL,
							 &settings.unknown_event_types, UNKNOWN_TYPES_ALLOW, choices, PGC_SUSET, 0, NULL, NULL,
							 NULL);
	DefineCustomStringVariable("vector.traceparent", "W3C trace context of what is sent.", NULL, &settings.traceparent,
							   "", PGC_USERSET, 0, check_traceparent, NULL, NULL);
}

static void
define_network_settings(void)
{
	DefineCustomBoolVariable("vector.allow_http", "Allows URLs without TLS.", NULL, &settings.reach.allow_http, false,
							 PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("vector.allowed_networks", "Private networks that requests may go to.", NULL,
							   &allowed_networks_text, "", PGC_SIGHUP, GUC_LIST_INPUT, check_networks,
							   assign_allowed_networks, NULL);
	DefineCustomStringVariable("vector.internal_networks", "Private networks for the application's own requests only.",
							   NULL, &internal_networks_text, "", PGC_SIGHUP, GUC_LIST_INPUT, check_networks,
							   assign_internal_networks, NULL);
	define_text("vector.proxy", "Proxy for all requests.", &settings.proxy, GUC_SUPERUSER_ONLY, check_server_url);
	DefineCustomStringVariable("vector.no_proxy", "Hosts and networks that are reached without the proxy.", NULL,
							   &no_proxy_text, "", PGC_SIGHUP, GUC_LIST_INPUT, check_no_proxy, assign_no_proxy, NULL);
	DefineCustomBoolVariable("vector.http2", "Uses HTTP/2 where a receiver offers it.", NULL, &settings.http2, false,
							 PGC_SIGHUP, 0, NULL, NULL, NULL);
	define_int("vector.max_connection_age", "Age at which a connection is no longer reused.",
			   &settings.max_connection_age_s, 120, 1, 24 * 3600, GUC_UNIT_S);
	define_text("vector.otlp_url", "OTLP/HTTP collector for traces.", &settings.otlp_url, GUC_SUPERUSER_ONLY,
				check_otlp_url);
	DefineCustomStringVariable("vector.otlp_headers", "Headers for the collector of traces.", NULL, &otlp_headers_text,
							   "", PGC_SIGHUP, GUC_SUPERUSER_ONLY | GUC_NO_SHOW_ALL, check_otlp_headers,
							   assign_otlp_headers, NULL);
	define_text("vector.ca_file", "Certificates to trust instead of the system's.", &settings.ca_file, 0,
				check_trimmed);
	define_text("vector.smtp_url", "Mail server for reports and alerts.", &settings.smtp_url, GUC_SUPERUSER_ONLY,
				check_server_url);
	define_text("vector.smtp_user", "User name for the mail server.", &settings.smtp_user, GUC_SUPERUSER_ONLY,
				check_trimmed);
	define_text("vector.smtp_password", "Password for the mail server.", &settings.smtp_password,
				GUC_SUPERUSER_ONLY | GUC_NO_SHOW_ALL, NULL);
	define_text("vector.mail_from", "Sender of reports and alerts.", &settings.mail_from, 0, check_trimmed);
}

static void
define_outage_settings(void)
{
	define_int("vector.disable_after", "Failed deliveries in a row that disable an endpoint. 0 means never.",
			   &settings.disable_after, 10, 0, INT_MAX, 0);
	define_int("vector.disable_unreachable_after", "Length of an outage that disables an endpoint. 0 means never.",
			   &settings.disable_unreachable_after_s, 5 * 24 * 3600, 0, INT_MAX, GUC_UNIT_S);
	define_int("vector.breaker_threshold", "Unavailable answers in a row that open a circuit. 0 turns the breaker off.",
			   &settings.breaker_threshold, 5, 0, INT_MAX, 0);
	define_int("vector.breaker_cooldown", "Wait before the first probe of an open circuit.",
			   &settings.breaker_cooldown_ms, MINUTE_MS, 1, INT_MAX, GUC_UNIT_MS);
	define_int("vector.breaker_max_cooldown", "Longest wait between probes.", &settings.breaker_max_cooldown_ms,
			   15 * MINUTE_MS, 1, INT_MAX, GUC_UNIT_MS);
}

static void
define_security_settings(void)
{
	define_text("vector.key_file", "File of the keys that seal stored secrets.", &settings.key_file, GUC_SUPERUSER_ONLY,
				check_trimmed);
	DefineCustomStringVariable("vector.actor", "Who is acting, for the audit trail.", NULL, &settings.actor, "",
							   PGC_USERSET, 0, check_trimmed, NULL, NULL);
}

void
settings_define(void)
{
	define_delivery_settings();
	define_sending_settings();
	define_network_settings();
	define_outage_settings();
	define_security_settings();
	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomIntVariable("vector.max_tracked_endpoints",
							"Endpoints whose breaker and counters fit in shared memory.", NULL,
							&settings.max_tracked_endpoints, 20000, 1, 10000000, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("vector.max_features", "Features whose counters fit in shared memory.", NULL,
							&settings.max_features, 1024, 1, 1000000, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("vector");

	next_emit_log_hook = emit_log_hook;
	emit_log_hook = hide_confidential_settings;
}

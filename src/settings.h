/*
 * settings.h
 *		The vector.* settings.  Times are in the unit their name gives, sizes in bytes.
 */
#ifndef VECTOR_SETTINGS_H
#define VECTOR_SETTINGS_H

#include "limits/backoff.h"
#include "net/address.h"
#include "net/header_list.h"
#include "net/host_list.h"

#define MAX_DELIVERY_WORKERS 32

typedef enum UnknownTypes
{
	UNKNOWN_TYPES_ALLOW,
	UNKNOWN_TYPES_WARN,
	UNKNOWN_TYPES_ERROR
} UnknownTypes;

typedef struct Settings
{
	bool enabled;
	int workers;
	int concurrency;
	int endpoint_concurrency;
	int request_timeout_ms;
	const RetrySchedule *retry_schedule;
	int max_payload_size;
	int max_response_size;
	int unknown_event_types; /* an UnknownTypes */
	char *traceparent;		 /* clean, or empty */
	Reach reach;
	bool http2;
	int max_connection_age_s;
	char *proxy;
	const HostList *no_proxy;
	char *ca_file;
	int disable_after;
	int disable_unreachable_after_s;
	int breaker_threshold;
	int breaker_cooldown_ms;
	int breaker_max_cooldown_ms;
	int function_timeout_ms;
	char *smtp_url;
	char *smtp_user;
	char *smtp_password;
	char *mail_from;
	char *otlp_url;
	const HeaderList *otlp_headers;
	char *key_file;
	char *actor;

	/* These size shared memory. */
	int max_tracked_endpoints;
	int max_features;
} Settings;

extern Settings settings;

extern void settings_define(void);

#endif

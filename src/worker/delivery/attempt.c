/*
 * attempt.c
 *		A request, from being picked until its result is written.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "limits/outcome.h"
#include "queue/retry.h"
#include "settings.h"
#include "worker/delivery/attempt.h"
#include "worker/tracing/span.h"

#define MIN_SECRET_BYTES 8

static HTAB *attempts;

void
attempts_init(void)
{
	HASHCTL control = {.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(Attempt)};

	attempts = hash_create("vector attempts", 256, &control, HASH_ELEM | HASH_BLOBS);
}

bool
attempts_exist(void)
{
	return hash_get_num_entries(attempts) > 0;
}

BreakerLimits
attempts_breaker_limits(void)
{
	return (BreakerLimits){settings.breaker_threshold, (int64) settings.breaker_cooldown_ms * 1000,
						   (int64) Max(settings.breaker_cooldown_ms, settings.breaker_max_cooldown_ms) * 1000};
}

bool
attempt_exists(const pg_uuid_t *delivery_id)
{
	return hash_search(attempts, delivery_id, HASH_FIND, NULL) != NULL;
}

Attempt *
attempt_create(Lane *lane, const Row *delivery)
{
	Attempt *attempt = hash_search(attempts, row_uuid(delivery, QUEUE_ID), HASH_ENTER, NULL);
	TimestampTz now = GetCurrentTimestamp();

	*attempt = (Attempt){.delivery_id = *row_uuid(delivery, QUEUE_ID),
						 .message_id = *row_uuid(delivery, QUEUE_MESSAGE_ID),
						 .place = delivery->tts_tid,
						 .lane = lane,
						 .kind = DatumGetChar(row_datum(delivery, QUEUE_KIND)),
						 .ordered = !row_is_null(delivery, QUEUE_ORDERING_KEY),
						 .number = row_int(delivery, QUEUE_ATTEMPTS) + 1,
						 .retries_used = row_int(delivery, QUEUE_RETRIES_USED),
						 .due_at = row_time(delivery, QUEUE_DUE_AT),
						 .generation = lane->outage.generation};
	attempt->asked_for = retry_was_asked_for(delivery, now, lane->outage.asked_at);
	attempt->early = retry_was_asked_for(delivery, now, DT_NOBEGIN);
	lane->unrecorded++;
	lane_take_slot(lane);
	return attempt;
}

void
attempt_destroy(Attempt *attempt)
{
	Lane *lane = attempt->lane;

	free(attempt->exchange.response);
	hash_search(attempts, &attempt->delivery_id, HASH_REMOVE, NULL);
	lane->unrecorded--;
	lane_release(lane);
}

void
attempt_start(Attempt *attempt, TimestampTz time_of_day)
{
	attempt->started_at = time_of_day;
	attempt->waiting_since = clock_now();
	attempt->exchange.line = (uint8) lane_tenant_key(attempt->lane);
	credentials_start(attempt->credentials, &attempt->exchange);
}

/* Give back what only a request in flight needs. */
static void
end_request(Attempt *attempt)
{
	Lane *lane = attempt->lane;
	void *chunks[] = {attempt->request_memory, attempt->credentials, attempt->span};

	for (size_t i = 0; i < lengthof(chunks); i++)
	{
		if (chunks[i] != NULL)
			pfree(chunks[i]);
	}
	lane_return_slot(lane);
	if (attempt->probe)
	{
		lane->probing = false;
		lane_queue(lane);
	}
}

void
attempt_abandon(Attempt *attempt)
{
	dlist_delete(&attempt->node);
	end_request(attempt);
}

void
attempt_drop(Attempt *attempt)
{
	attempt_abandon(attempt);
	attempt_destroy(attempt);
}

void
attempt_put_back(Attempt *attempt)
{
	lane_rewind(attempt->lane, attempt->due_at);
	lane_queue(attempt->lane);
	attempt_drop(attempt);
}

void
attempts_put_back(dlist_head *list)
{
	dlist_mutable_iter each;

	dlist_foreach_modify(each, list)
		attempt_put_back(dlist_container(Attempt, node, each.cur));
}

/* An error page often quotes the path, which for a chat is the secret, and readers see the answers. */
static void
hide_path_in_answer(HttpExchange *exchange)
{
	const char *rest = strstr(exchange->request.url, "//") + 2;
	Span part;

	rest += strcspn(rest, "/");
	while (text_next_item(&rest, "/?&=", &part))
	{
		char *end = exchange->response + exchange->response_length;
		char *found = exchange->response;

		while (part.length >= MIN_SECRET_BYTES && (found = memmem(found, end - found, part.start, part.length)) != NULL)
			found = (char *) memset(found, '*', part.length) + part.length;
	}
}

static void
tell_breaker(Attempt *attempt, bool unavailable, Instant now)
{
	BreakerLimits limits = attempts_breaker_limits();
	Lane *lane = attempt->lane;
	Breaker *breaker = &tracker_lock_throttle(&lane->id, &lane->throttle)->breaker;

	if (breaker_record(breaker, &limits, unavailable, attempt->probe, now))
		attempt->circuit_event = breaker->state == CIRCUIT_OPEN ? "circuit.open" : "circuit.closed";
	breaker_hold(breaker, &limits, attempt->exchange.retry_after, now);
	attempt->circuit_is_closed = breaker->state == CIRCUIT_CLOSED;
	tracker_unlock_throttle();
}

Attempt *
attempt_next_finished(void)
{
	HttpExchange *exchange = http_next_finished();
	Attempt *attempt;
	Lane *lane;
	bool unavailable;
	Instant now;

	if (exchange == NULL)
		return NULL;

	attempt = (Attempt *) ((char *) exchange - offsetof(Attempt, exchange));
	lane = attempt->lane;
	unavailable = outcome_is_unavailable(exchange->status);
	now = clock_now();
	attempt->duration = now - attempt->waiting_since;
	attempt->finished_at = GetCurrentTimestamp();

	tracker_count_attempt(&lane->id, outcome_is_success(exchange->status), attempt->duration);
	lane->reputation = fairness_reputation(unavailable, attempt->duration);
	if (attempt->span != NULL)
		span_end(attempt->span, exchange, attempt->started_at, attempt->duration);
	if (attempt->path_is_secret && exchange->response != NULL)
		hide_path_in_answer(exchange);
	end_request(attempt);

	/* A test goes around the breaker, and an answer from an earlier URL says nothing of this one. */
	if (attempt->kind != KIND_TEST && attempt->generation == lane->outage.generation && !exchange->inconclusive)
		tell_breaker(attempt, unavailable, now);
	if (attempt->circuit_event != NULL || exchange->retry_after > 0)
		lane_queue(lane);
	return attempt;
}

/*
 * filter.c
 *		Whether an endpoint wants a message.
 *
 * Customers write the filters, and they run in the application's transaction.
 * So each has a limit, which grows with the payload, and so has the whole send.
 * A filter's steps come from three sources in turn:
 *
 * - Its own, about the cost of queueing a few deliveries.  Nothing can take these away.
 * - Ordinary ones, enough to read the payload through.  The send has a store of
 *   these that only hundreds of filters can empty, on a large payload or with
 *   large patterns.
 * - Costly ones, from a second and much smaller store.
 *
 * Costly filters thus run out together, and leave the others alone.
 *
 * A transaction may send many messages, so two things carry over from one to the
 * next.  Each message earns its tenant some costly steps, and what it uses beyond
 * them is a debt, which shrinks the next one's store.  And a filter that keeps
 * running out has only its own steps, until they are enough for a message.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "args/input.h"
#include "args/event_type.h"
#include "args/result.h"
#include "filter/evaluate.h"
#include "filter/filter.h"
#include "store/subtransaction.h"
#include "store/values.h"

#define OWN_STEPS 4000
#define OWN_STEPS_FOR_A_FILTER_BYTE 1
#define ORDINARY_STEPS_FOR_A_BYTE 2
#define ORDINARY_STEPS_FOR_A_SEND 300000000
#define COSTLY_STEPS 20000
#define COSTLY_STEPS_FOR_A_BYTE 40
#define MAX_COSTLY_STEPS 20000000
#define COSTLY_FILTERS_FOR_A_SEND 8
#define EARNED_STEPS_FOR_A_BYTE 16
#define MAX_STRIKES 3

#define BYTES (1024 * 1024)
#define BYTES_FOR_A_BYTE 32
#define MAX_BYTES (256 * 1024 * 1024)

/* PostgreSQL keeps only a few compiled patterns, so each send may have to compile them all. */
#define STEPS_TO_COMPILE_A_PATTERN 50

PG_FUNCTION_INFO_V1(vector_webhooks_type_matches);
PG_FUNCTION_INFO_V1(vector_webhooks_endpoint_wants);
PG_FUNCTION_INFO_V1(vector_webhooks_check_filter);
PG_FUNCTION_INFO_V1(vector_webhooks_pattern_share);

typedef struct Run
{
	Filtering *filtering;
	JsonPath *path;
	Budget budget;
	Program program;
	bool matched;
} Run;

static const char send_out_of_steps[] = "the tenant's filters together need too much work for this payload";
static const char struck_out[] = "the filter needed too much work for the messages before this one";

static bool
is_subscribed(NullableDatum subscriptions, Span event_type)
{
	ArrayType *array;
	ArrayIterator iterator;
	Datum subscription;
	bool is_null;
	bool found = false;

	if (subscriptions.isnull)
		return true;
	array = DatumGetArrayTypeP(subscriptions.value);
	iterator = array_create_iterator(array, 0, NULL);
	while (!found && array_iterate(iterator, &subscription, &is_null))
		found = !is_null && event_type_matches(value_text(subscription), event_type);
	array_free_iterator(iterator);
	if (PointerGetDatum(array) != subscriptions.value)
		pfree(array);
	return found;
}

static int64
costly_steps_for_a_filter(const Filtering *filtering)
{
	return Min(COSTLY_STEPS + COSTLY_STEPS_FOR_A_BYTE * filtering->payload_bytes, MAX_COSTLY_STEPS);
}

static int64
earned_steps(const Filtering *filtering)
{
	return Min(COSTLY_STEPS + EARNED_STEPS_FOR_A_BYTE * filtering->payload_bytes, MAX_COSTLY_STEPS);
}

static int64
costly_steps_for_a_send(const Filtering *filtering, int64 debt)
{
	return Max(COSTLY_FILTERS_FOR_A_SEND * costly_steps_for_a_filter(filtering) - debt, earned_steps(filtering));
}

static void
begin_filtering(Filtering *filtering)
{
	MemoryContext caller_context;
	Span json;

	filtering->context = AllocSetContextCreate(CurrentMemoryContext, "vector payload", ALLOCSET_DEFAULT_SIZES);
	filtering->run_context = AllocSetContextCreate(filtering->context, "vector filter", ALLOCSET_DEFAULT_SIZES);
	caller_context = MemoryContextSwitchTo(filtering->context);
	json = value_text(filtering->json);
	filtering->payload = document_parse(json);
	filtering->payload_bytes = (int64) json.length;
	filtering->ordinary_steps = ORDINARY_STEPS_FOR_A_SEND;
	if (filtering->accounts == NULL)
		filtering->accounts = accounts_of_transaction();
	filtering->costly_steps = costly_steps_for_a_send(filtering, accounts_get(filtering->accounts, filtering->payer));
	MemoryContextSwitchTo(caller_context);
}

static void
compile(void *argument)
{
	Run *run = argument;

	run->program = program_compile(run->path, &run->budget);
}

static void
execute(void *argument)
{
	Run *run = argument;

	run->matched = evaluate(&run->program, run->filtering->payload, &run->budget);
}

/* Most filters need no subtransaction.  It writes nothing, so it takes no transaction id. */
static void
attempt(void (*phase)(void *), Run *run, bool can_raise)
{
	ErrorData *error;
	int category;

	if (!can_raise)
	{
		phase(run);
		return;
	}
	if ((error = subtransaction_try(phase, run)) == NULL)
		return;

	/* A cancelled statement or a server out of memory says nothing about the filter. */
	category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_INSUFFICIENT_RESOURCES)
		ReThrowError(error);
	budget_fail(&run->budget, psprintf("the filter failed: %s", error->message));
}

static void
compile_and_execute(Run *run)
{
	int64 pattern_steps;

	attempt(compile, run, GetDatabaseEncoding() != PG_UTF8);
	pattern_steps = (int64) run->program.pattern_size * STEPS_TO_COMPILE_A_PATTERN;
	if (pattern_steps > Max(run->filtering->ordinary_steps, OWN_STEPS))
		budget_fail(&run->budget, send_out_of_steps);
	if (run->budget.failure != NULL)
		return;
	run->filtering->ordinary_steps -= pattern_steps;
	attempt(execute, run, run->program.can_raise);
}

/* Gives the filter its budget, and charges what it used beyond its own steps to the send's two stores. */
static Verdict
run_filter(Filtering *filtering, JsonPath *path)
{
	uint64 key = hash_bytes_extended((const unsigned char *) path, VARSIZE(path), ~filtering->payer);
	int64 strikes = accounts_get(filtering->accounts, key);
	bool may_draw = strikes < MAX_STRIKES;
	int64 own = OWN_STEPS + OWN_STEPS_FOR_A_FILTER_BYTE * VARSIZE(path);
	int64 full_ordinary = ORDINARY_STEPS_FOR_A_BYTE * filtering->payload_bytes;
	int64 ordinary = may_draw ? Min(full_ordinary, Max(filtering->ordinary_steps, 0)) : 0;
	int64 costly = may_draw ? Min(costly_steps_for_a_filter(filtering), filtering->costly_steps) : 0;
	int64 bytes = Min(BYTES + BYTES_FOR_A_BYTE * filtering->payload_bytes, MAX_BYTES);
	Run run = {filtering, path, {.steps = own + ordinary + costly, .bytes = bytes}};
	int64 beyond_own;

	compile_and_execute(&run);
	beyond_own = Max(ordinary + costly - run.budget.steps, 0);
	filtering->ordinary_steps -= Min(beyond_own, ordinary);
	filtering->costly_steps -= Max(beyond_own - ordinary, 0);

	/* One that found too little in the store may be short through no fault of its own. */
	if (run.budget.failure == NULL)
		accounts_set(filtering->accounts, key, 0);
	else if (beyond_own > ordinary && costly >= earned_steps(filtering))
		accounts_set(filtering->accounts, key, strikes + 1);

	if (run.budget.failure == budget_out_of_steps && !may_draw)
		return (Verdict){.failure = struck_out};
	if (run.budget.failure == budget_out_of_steps &&
		(ordinary < full_ordinary || costly < costly_steps_for_a_filter(filtering)))
		return (Verdict){.failure = send_out_of_steps};
	return (Verdict){run.matched && run.budget.failure == NULL, run.budget.failure};
}

/* Applications often give many endpoints the same filter. */
static bool
is_last_filter(const Filtering *filtering, const JsonPath *path)
{
	return filtering->last_filter != NULL && VARSIZE(filtering->last_filter) == VARSIZE(path) &&
		   memcmp(filtering->last_filter, path, VARSIZE(path)) == 0;
}

Verdict
filter_judge(Filtering *filtering, NullableDatum event_types, NullableDatum filter)
{
	JsonPath *path;

	if (!is_subscribed(event_types, filtering->event_type))
		return (Verdict){.wanted = false};
	if (filter.isnull)
		return (Verdict){.wanted = true};
	if (filtering->context == NULL)
		begin_filtering(filtering);

	path = DatumGetJsonPathP(filter.value);
	if (!is_last_filter(filtering, path))
	{
		MemoryContext caller_context = MemoryContextSwitchTo(filtering->run_context);

		MemoryContextReset(filtering->run_context);
		filtering->last_filter = DatumGetJsonPathPCopy(PointerGetDatum(path));
		filtering->last_verdict = run_filter(filtering, path);
		MemoryContextSwitchTo(caller_context);
	}
	if (PointerGetDatum(path) != filter.value)
		pfree(path);
	return filtering->last_verdict;
}

void
filter_finish(Filtering *filtering)
{
	int64 debt;

	if (filtering->context == NULL)
		return;
	debt = accounts_get(filtering->accounts, filtering->payer);
	debt += costly_steps_for_a_send(filtering, debt) - filtering->costly_steps - earned_steps(filtering);
	accounts_set(filtering->accounts, filtering->payer, Max(debt, 0));
	MemoryContextDelete(filtering->context);
}

Datum
vector_webhooks_type_matches(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(PG_ARGISNULL(1) ? PG_ARGISNULL(0) : is_subscribed(fcinfo->args[0], value_text(PG_GETARG_DATUM(1))));
}

Datum
vector_webhooks_endpoint_wants(PG_FUNCTION_ARGS)
{
	Filtering filtering = {0};
	Verdict verdict = {.wanted = false};
	Datum failure = 0;

	if (!PG_ARGISNULL(2) && !PG_ARGISNULL(3))
	{
		filtering = (Filtering){value_text(PG_GETARG_DATUM(2)), PG_GETARG_DATUM(3)};

		/* A replay is for one endpoint, so its filter pays. */
		if (!PG_ARGISNULL(1))
		{
			Span filter = value_text(PG_GETARG_DATUM(1));

			filtering.payer = hash_bytes_extended((const unsigned char *) filter.start, (int) filter.length, 0);
		}
		verdict = filter_judge(&filtering, fcinfo->args[0], fcinfo->args[1]);
	}
	if (verdict.failure != NULL)
		failure = CStringGetTextDatum(verdict.failure);
	filter_finish(&filtering);

	return result_row(fcinfo,
					  (Field[]){{"wanted", BOOLOID, BoolGetDatum(verdict.wanted), failure != 0},
								{"failure", TEXTOID, failure, failure == 0}},
					  2);
}

Datum
vector_webhooks_check_filter(PG_FUNCTION_ARGS)
{
	Run run = {.path = PG_GETARG_JSONPATH_P(0), .budget = {.steps = COSTLY_STEPS + OWN_STEPS}};
	const char *objection;

	compile(&run);
	objection =
		run.budget.failure == budget_out_of_steps ? "Shorten it, and its numbers." : program_objection(&run.program);
	if (objection != NULL)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errargument("filter"),
				errmsg("filter is too costly to run"), errhint("%s", objection));
	if (run.budget.failure != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errargument("filter"),
				errmsg("%s", run.budget.failure), errhint("Write a field of the payload with a dot, like $.total."));
	return PG_GETARG_DATUM(0);
}

/* The price of a like_regex pattern, for a filter that is still text. */
Datum
vector_webhooks_pattern_share(PG_FUNCTION_ARGS)
{
	PatternCost cost = pattern_cost(input_utf8(value_text(PG_GETARG_DATUM(0))), PG_GETARG_BOOL(1));

	PG_RETURN_FLOAT8(cost.size / MAX_PATTERN_SIZE);
}

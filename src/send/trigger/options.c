/*
 * options.c
 *		The arguments of vector_trigger().
 */
#include "postgres.h"

#include <limits.h>

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "parser/scansup.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "args/event_type.h"
#include "args/input.h"
#include "send/trigger/options.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_check_trigger);

typedef struct Argument
{
	const char *text;
	char *name;
	char *value;
} Argument;

static char *
trimmed(const char *start, size_t length)
{
	Span span = input_trim((Span){start, length});

	return pnstrdup(span.start, span.length);
}

static void
refuse_argument(const char *argument)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid argument \"%s\" of vector_trigger", argument),
			errhint("Write the arguments like 'event=order', 'tenant=account_id', 'include=id,total', "
					"'exclude=password', 'order=id', 'skip_unchanged=true'."));
}

static Argument
split_argument(const char *text)
{
	const char *equals = strchr(text, '=');

	if (equals == NULL)
		refuse_argument(text);
	return (Argument){text, trimmed(text, equals - text), trimmed(equals + 1, strlen(equals + 1))};
}

/* A misspelt name in exclude= would leak the column, so each must exist. */
static AttrNumber
find_column(Oid table, const Argument *argument, const char *name)
{
	AttrNumber column = get_attnum(table, name);

	if (column <= 0)
		column = get_attnum(table, downcase_identifier(name, (int) strlen(name), false, true));
	if (column <= 0)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist", name, get_rel_name(table)),
			errhint("Correct the argument '%s' of vector_trigger, with CREATE OR REPLACE TRIGGER.", argument->text));
	return column;
}

static List *
find_columns(Oid table, const Argument *argument, int least, int most)
{
	List *columns = NIL;
	List *names;
	ListCell *cell;

	if (!SplitGUCList(argument->value, ',', &names) || list_length(names) < least || list_length(names) > most)
		refuse_argument(argument->text);
	foreach(cell, names)
		columns = lappend_int(columns, find_column(table, argument, lfirst(cell)));
	return columns;
}

/* argument is NULL where the event is the table's name. */
static void
name_events(TriggerOptions *options, const char *event, const char *argument)
{
	static const char *const changes[NUM_CHANGES] = {"created", "updated", "deleted"};

	for (Change change = 0; change < NUM_CHANGES; change++)
	{
		Span type = input_trim(span_of(psprintf("%s.%s", event, changes[change])));

		if (!event_type_is_valid(type, false))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid event type \"%s\"", input_excerpt(type)),
					errhint("%s, like 'event=order': letters, digits, _ and -, in segments joined by dots.",
							argument != NULL ? psprintf("Correct the argument '%s' of vector_trigger", argument) :
											   "Give vector_trigger an argument that names the event"));
		options->event_types[change] = value_of_text(type);
	}
}

static void
apply_argument(TriggerOptions *options, Oid table, const Argument *argument)
{
	if (pg_strcasecmp(argument->name, "include") == 0)
		options->included = list_concat(options->included, find_columns(table, argument, 1, INT_MAX));
	else if (pg_strcasecmp(argument->name, "exclude") == 0)
		options->excluded = list_concat(options->excluded, find_columns(table, argument, 0, INT_MAX));
	else if (pg_strcasecmp(argument->name, "order") == 0)
		options->order = list_concat(options->order, find_columns(table, argument, 1, INT_MAX));
	else if (pg_strcasecmp(argument->name, "tenant") == 0)
	{
		options->tenant_column = (AttrNumber) linitial_int(find_columns(table, argument, 1, 1));
		options->tenant_argument = argument->text;
	}
	else if (pg_strcasecmp(argument->name, "skip_unchanged") != 0 ||
			 !parse_bool(argument->value, &options->skip_unchanged))
		refuse_argument(argument->text);
}

/* get_partition_ancestors() stops short of a table whose DETACH PARTITION CONCURRENTLY is pending. */
static Oid
root_of(Oid table)
{
	while (get_rel_relispartition(table))
		table = get_partition_parent(table, true);
	return table;
}

TriggerOptions
trigger_options_parse(Oid table, int16 type, bool inherited, char *const *arguments, int count)
{
	/* The names of partitions mean nothing to receivers. */
	TriggerOptions options = {get_rel_name(inherited ? root_of(table) : table)};
	Argument event = {.value = (char *) options.table_name};

	if (!TRIGGER_FOR_AFTER(type) || !TRIGGER_FOR_ROW(type))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("vector_trigger must be fired after each row"),
				errhint("Create the trigger with AFTER INSERT OR UPDATE OR DELETE ... FOR EACH ROW."));

	for (int i = 0; i < count; i++)
	{
		Argument argument = split_argument(arguments[i]);

		if (pg_strcasecmp(argument.name, "event") == 0)
			event = argument;
		else
			apply_argument(&options, table, &argument);
	}
	name_events(&options, event.value, event.text);
	return options;
}

/* Takes columns of pg_trigger.  In tgargs each argument ends with a zero byte. */
Datum
vector_webhooks_check_trigger(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	Span packed = value_text(PG_GETARG_DATUM(2));
	char *text = value_cstring(PG_GETARG_DATUM(2));
	char **arguments = palloc(packed.length * sizeof(char *));
	int count = 0;

	for (size_t at = 0; at < packed.length; at += strlen(text + at) + 1)
		arguments[count++] = text + at;

	/* A partitioned table has no rows of its own: only its partitions' copies of the trigger fire. */
	if (get_rel_name(table) != NULL)
		trigger_options_parse(table, PG_GETARG_INT16(1),
							  get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE && get_rel_relispartition(table),
							  arguments, count);
	PG_RETURN_VOID();
}

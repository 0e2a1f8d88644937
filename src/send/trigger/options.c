/*
 * options.c
 *		The arguments of vector_trigger().
 */
#include "postgres.h"

#include <limits.h>

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "args/event_type.h"
#include "args/input.h"
#include "filter/labels.h"
#include "send/trigger/options.h"
#include "store/catalog.h"
#include "store/values.h"

#define LABEL_PREFIX "label."

typedef struct Argument
{
	const char *text;
	char *name;
	char *value;
} Argument;

/* What the arguments say, before it is checked as a whole. */
typedef struct Reading
{
	TriggerOptions options;
	Argument event;
	bool includes_all;
	bool has_included;
	bool has_excluded;
	List *included;
	List *excluded;
} Reading;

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
					"'label.project=project_id', 'order=id', 'skip_unchanged=true'."));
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

	/* No column has an empty name, so "" can stand for none. */
	if (most > 1 && list_length(names) == 1 && *(char *) linitial(names) == '\0')
		return NIL;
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
add_label(TriggerOptions *options, Oid table, const Argument *argument)
{
	int column = linitial_int(find_columns(table, argument, 1, 1));
	Span name = labels_clean_name(span_of(argument->name + strlen(LABEL_PREFIX)));
	ListCell *cell;

	foreach(cell, options->label_names)
	{
		if (text_equals(name, span_of(lfirst(cell))))
			refuse_argument(argument->text);
	}
	if (list_length(options->label_names) == MAX_LABELS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("vector_trigger takes at most %d labels", MAX_LABELS),
				errhint("Keep those that endpoints choose by."));
	options->label_names = lappend(options->label_names, pnstrdup(name.start, name.length));
	options->label_columns = lappend_int(options->label_columns, column);
}

static void
apply_argument(Reading *reading, Oid table, const Argument *argument)
{
	TriggerOptions *options = &reading->options;

	if (pg_strcasecmp(argument->name, "event") == 0)
		reading->event = *argument;
	else if (pg_strcasecmp(argument->name, "include") == 0 && strcmp(argument->value, "*") == 0)
		reading->includes_all = true;
	else if (pg_strcasecmp(argument->name, "include") == 0)
	{
		reading->included = list_concat(reading->included, find_columns(table, argument, 1, INT_MAX));
		reading->has_included = true;
	}
	else if (pg_strcasecmp(argument->name, "exclude") == 0)
	{
		reading->excluded = list_concat(reading->excluded, find_columns(table, argument, 0, INT_MAX));
		reading->has_excluded = true;
	}
	else if (pg_strcasecmp(argument->name, "order") == 0)
		options->order = list_concat(options->order, find_columns(table, argument, 1, INT_MAX));
	else if (pg_strcasecmp(argument->name, "tenant") == 0)
	{
		options->tenant_column = (AttrNumber) linitial_int(find_columns(table, argument, 1, 1));
		options->tenant_argument = argument->text;
	}
	else if (pg_strncasecmp(argument->name, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0)
		add_label(options, table, argument);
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

static List *
sent_columns(Oid table, const Reading *reading)
{
	List *columns = NIL;
	HeapTuple attribute;

	for (AttrNumber column = 1;
		 (attribute = SearchSysCache2(ATTNUM, ObjectIdGetDatum(table), Int16GetDatum(column))) != NULL; column++)
	{
		if (!((Form_pg_attribute) GETSTRUCT(attribute))->attisdropped && !list_member_int(reading->excluded, column) &&
			(!reading->has_included || list_member_int(reading->included, column)))
			columns = lappend_int(columns, column);
		ReleaseSysCache(attribute);
	}
	return columns;
}

static Reading
read_arguments(Oid table, const Trigger *trigger)
{
	/* The names of partitions mean nothing to receivers. */
	char *table_name = get_rel_name(trigger->tgisclone ? root_of(table) : table);
	Reading reading = {.options.table_name = table_name, .event.value = table_name};

	for (int i = 0; i < trigger->tgnargs; i++)
	{
		Argument argument = split_argument(trigger->tgargs[i]);

		apply_argument(&reading, table, &argument);
	}
	reading.options.columns = sent_columns(table, &reading);
	return reading;
}

/* What is wrong with include= and exclude=, or NULL. */
static const char *
unclear_columns(const Reading *reading)
{
	if (!reading->has_included && !reading->includes_all)
		return "vector_trigger needs the argument include=";
	if (reading->has_included && (reading->includes_all || reading->has_excluded))
		return "vector_trigger takes include= with columns, or else include=* and any exclude=";
	return NULL;
}

static char *
include_argument(Oid table, const List *columns)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach(cell, columns)
		appendStringInfo(list, "%s%s", list->len > 0 ? "," : "",
						 quote_identifier(get_attname(table, (AttrNumber) lfirst_int(cell), false)));
	return psprintf("include=%s", columns != NIL ? list->data : "\"\"");
}

TriggerOptions
trigger_options_parse(Oid table, const Trigger *trigger)
{
	Reading reading;

	if (!TRIGGER_FOR_AFTER(trigger->tgtype) || !TRIGGER_FOR_ROW(trigger->tgtype))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("vector_trigger must be fired after each row"),
				errhint("Create the trigger with AFTER INSERT OR UPDATE OR DELETE ... FOR EACH ROW."));

	reading = read_arguments(table, trigger);
	name_events(&reading.options, reading.event.value, reading.event.text);

	/* Until the update has pinned them, triggers work as in 0.2.0. */
	if (unclear_columns(&reading) != NULL && catalog_is_current())
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", unclear_columns(&reading)),
				errhint("Write %s, less what receivers must not see, and no exclude=. Or write 'include=*' to send "
						"columns that are added later too.",
						quote_literal_cstr(include_argument(table, reading.options.columns))));
	return reading.options;
}

List *
trigger_options_pinned(Oid table, const Trigger *trigger)
{
	Reading reading = read_arguments(table, trigger);
	List *arguments = NIL;

	if (unclear_columns(&reading) == NULL)
		return NIL;
	for (int i = 0; i < trigger->tgnargs; i++)
	{
		const char *name = split_argument(trigger->tgargs[i]).name;

		if (pg_strcasecmp(name, "include") != 0 && pg_strcasecmp(name, "exclude") != 0)
			arguments = lappend(arguments, trigger->tgargs[i]);
	}
	return lappend(arguments, include_argument(table, reading.options.columns));
}

/*
 * evaluate.c
 *		Running a filter on a payload, within a budget.
 *
 * PostgreSQL's executor cannot be told when to stop, and keeps all that it
 * allocates.  This one counts its steps, so a filter and a payload have the same
 * outcome on any machine under any load.  Its answers are those of the operators
 * @? and @@, which test_filters.py checks on random filters.
 *
 * A failure of the budget looks like any suppressed error from here.  Where a
 * predicate swallows it, the next step that is tried fails again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "filter/decimal.h"
#include "filter/evaluate.h"
#include "filter/scalars.h"

#define BYTES_FOR_A_STEP 16
#define LAST_LEVEL PG_UINT32_MAX

/* How a walk ended.  FOUND ends only one that asks whether any item exists, and collects none. */
typedef enum Outcome
{
	GO_ON,
	FOUND,
	FAILED
} Outcome;

/* What a path has yielded. */
typedef struct ItemList
{
	JsonItem *items;
	int32 count;
	int32 capacity;
	bool unwrap; /* take the elements of an array in its place */
	JsonItem few[2];
} ItemList;

typedef struct Walk
{
	Budget *budget;
	const JsonItem *root;
	const JsonItem *current; /* @ */
	int32 last;				 /* of the array whose subscripts are being worked out */
	bool lax;
	bool lenient; /* what lacks the structure asked for yields nothing, instead of an error */
} Walk;

/* Where found is NULL, the walk ends at the first item. */
static Outcome run_step(Walk *walk, const Step *step, const JsonItem *item, ItemList *found, bool unwrap);
static Truth test(Walk *walk, const Step *step, const JsonItem *item);

static inline void
items_init(ItemList *list, bool unwrap)
{
	list->items = list->few;
	list->count = 0;
	list->capacity = lengthof(list->few);
	list->unwrap = unwrap;
}

static inline void
items_free(Walk *walk, ItemList *list)
{
	if (list->items != list->few)
		budget_free(walk->budget, list->items, list->capacity * sizeof(JsonItem));
}

static bool
items_grow(Walk *walk, ItemList *list, int32 needed)
{
	int32 capacity = Max(needed, 2 * list->capacity + 4);
	JsonItem *items = budget_allocate(walk->budget, capacity * sizeof(JsonItem));

	if (items == NULL)
		return false;
	memcpy(items, list->items, list->count * sizeof(JsonItem));
	items_free(walk, list);
	list->items = items;
	list->capacity = capacity;
	return true;
}

static inline Outcome
items_add(Walk *walk, ItemList *list, const JsonItem *item)
{
	int32 count = 1;

	if (list->unwrap && item->kind == ITEM_ARRAY)
	{
		count = item->length;
		item = item->items;
	}
	if (!budget_spend(walk->budget, count / 4) ||
		(list->count + count > list->capacity && !items_grow(walk, list, list->count + count)))
		return FAILED;
	for (int32 i = 0; i < count; i++)
		list->items[list->count++] = item[i];
	return GO_ON;
}

/* Hand an item that a step has yielded to whatever follows it. */
static inline Outcome
yield(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	if (step->next != NULL)
		return run_step(walk, step->next, item, found, walk->lax);
	return found != NULL ? items_add(walk, found, item) : FOUND;
}

static Outcome
yield_integer(Walk *walk, const Step *step, int64 integer, ItemList *found)
{
	char *text = budget_allocate(walk->budget, MAXINT8LEN + 1);

	if (text == NULL)
		return FAILED;
	return yield(walk, step, &(JsonItem){ITEM_NUMBER, pg_lltoa(integer, text), {text}}, found);
}

static inline Outcome
mismatch(const Walk *walk)
{
	return walk->lenient ? GO_ON : FAILED;
}

/* The caller frees the list, whatever the result. */
static inline bool
collect(Walk *walk, const Step *path, const JsonItem *item, ItemList *list, bool unwrap)
{
	items_init(list, unwrap && walk->lax);
	return run_step(walk, path, item, list, walk->lax) != FAILED;
}

static bool
single_number(Walk *walk, const Step *path, const JsonItem *item, bool unwrap, JsonItem *number)
{
	ItemList list;
	bool is_number = collect(walk, path, item, &list, unwrap) && list.count == 1 && list.items[0].kind == ITEM_NUMBER;

	if (is_number)
		*number = list.items[0];
	items_free(walk, &list);
	return is_number && budget_spend(walk->budget, number->length / 4);
}

static inline const JsonItem *
child(const JsonItem *container, int32 n)
{
	return &container->items[container->kind == ITEM_OBJECT ? 2 * n + 1 : n];
}

static Outcome
yield_children(Walk *walk, const Step *step, const JsonItem *container, int32 from, int32 to, ItemList *found)
{
	Outcome outcome = GO_ON;

	for (int32 i = from; i <= to && outcome == GO_ON; i++)
		outcome = budget_spend(walk->budget, 1) ? yield(walk, step, child(container, i), found) : FAILED;
	return outcome;
}

static bool
find_index(Walk *walk, const Step *path, const JsonItem *array, int32 *index)
{
	JsonItem number;

	return single_number(walk, path, array, false, &number) && decimal_to_int32(item_text(&number), index);
}

/* In lax mode anything else counts as an array of itself. */
static Outcome
run_array_accessor(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	JsonItem array = item->kind == ITEM_ARRAY ? *item : (JsonItem){ITEM_ARRAY, 1, {.items = item}};
	int32 outer_last = walk->last;
	Outcome outcome = GO_ON;

	if (item->kind != ITEM_ARRAY && !walk->lax)
		return mismatch(walk);
	if (step->type == jpiAnyArray)
		return yield_children(walk, step, &array, 0, array.length - 1, found);

	walk->last = array.length - 1;
	for (const Step *subscript = step->left; subscript != NULL && outcome == GO_ON; subscript = subscript->next)
	{
		int32 from = 0;
		bool valid = find_index(walk, subscript->left, item, &from);
		int32 to = from;

		if (!valid || (subscript->right != NULL && !find_index(walk, subscript->right, item, &to)) ||
			(!walk->lenient && (from < 0 || from > to || to >= array.length)))
			outcome = FAILED;
		else
			outcome = yield_children(walk, step, &array, Max(from, 0), Min(to, array.length - 1), found);
	}
	walk->last = outer_last;
	return outcome;
}

static Outcome
yield_leniently(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	bool was_lenient = walk->lenient;
	Outcome outcome;

	walk->lenient = true;
	outcome = yield(walk, step, item, found);
	walk->lenient = was_lenient;
	return outcome;
}

static Outcome
descend(Walk *walk, const Step *step, const JsonItem *container, uint32 level, ItemList *found)
{
	bool only_leaves = step->first_level == LAST_LEVEL && step->last_level == LAST_LEVEL;
	Outcome outcome = budget_check_stack(walk->budget) ? GO_ON : FAILED;

	for (int32 i = 0; i < container->length && level <= step->last_level && outcome == GO_ON; i++)
	{
		const JsonItem *item = child(container, i);

		if (!budget_spend(walk->budget, 1))
			return FAILED;
		if (level >= step->first_level || (only_leaves && !item_is_container(item)))
			outcome = yield_leniently(walk, step, item, found);
		if (outcome == GO_ON && item_is_container(item))
			outcome = descend(walk, step, item, level + 1, found);
	}
	return outcome;
}

/* PostgreSQL forgets an error at level 0 if there is anything to descend into. */
static Outcome
run_descent(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	Outcome outcome = step->first_level == 0 ? yield_leniently(walk, step, item, found) : GO_ON;

	return outcome != FOUND && item_is_container(item) ? descend(walk, step, item, 1, found) : outcome;
}

/* As in PostgreSQL, the id is 0 for the payload itself, and otherwise good only for telling objects apart. */
static Outcome
run_keyvalue(Walk *walk, const Step *step, const JsonItem *object, ItemList *found)
{
	int64 id = ((intptr_t) object->items - (intptr_t) walk->root->items) & PG_INT64_MAX;
	Outcome outcome = GO_ON;
	char *id_text = object->kind == ITEM_OBJECT ? budget_allocate(walk->budget, MAXINT8LEN + 1) : NULL;
	JsonItem members[] = {item_of_text(ITEM_STRING, span_of("id")),	   {ITEM_NUMBER, 0, {id_text}},
						  item_of_text(ITEM_STRING, span_of("key")),   {ITEM_NULL},
						  item_of_text(ITEM_STRING, span_of("value")), {ITEM_NULL}};

	if (id_text == NULL)
		return FAILED;
	members[1].length = pg_lltoa(id, id_text);
	for (int32 i = 0; i < object->length && outcome == GO_ON; i++)
	{
		JsonItem *pair = budget_allocate(walk->budget, sizeof(members));

		if (pair == NULL)
			return FAILED;
		members[3] = *(child(object, i) - 1);
		members[5] = *child(object, i);
		memcpy(pair, members, sizeof(members));
		outcome = yield(walk, step, &(JsonItem){ITEM_OBJECT, lengthof(members) / 2, {.items = pair}}, found);
	}
	return outcome;
}

static Outcome
run_arithmetic(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	JsonItem left;
	JsonItem right;
	JsonItem result;

	if (!single_number(walk, step->left, item, true, &left) || !single_number(walk, step->right, item, true, &right) ||
		!scalar_calculate(step->type, &left, &right, &result, walk->budget))
		return FAILED;
	return yield(walk, step, &result, found);
}

static Outcome
run_sign(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	ItemList operands;
	Outcome outcome = collect(walk, step->left, item, &operands, true) ? GO_ON : FAILED;

	for (int32 i = 0; i < operands.count && outcome == GO_ON; i++)
	{
		const JsonItem *operand = &operands.items[i];
		JsonItem result;

		if (found == NULL && step->next == NULL)
			outcome = operand->kind == ITEM_NUMBER ? FOUND : GO_ON;
		else if (operand->kind == ITEM_NUMBER && scalar_calculate(step->type, operand, NULL, &result, walk->budget))
			outcome = yield(walk, step, &result, found);
		else
			outcome = FAILED;
	}
	items_free(walk, &operands);
	return outcome;
}

/* In strict mode an error anywhere makes the answer unknown, so nothing may be skipped. */
static Truth
test_exists(Walk *walk, const Step *path, const JsonItem *item)
{
	ItemList list;
	Outcome outcome;

	items_init(&list, false);
	outcome = run_step(walk, path, item, walk->lax ? NULL : &list, walk->lax);
	items_free(walk, &list);
	return outcome == FAILED ? TRUTH_UNKNOWN : truth_of(outcome == FOUND || list.count > 0);
}

/* Lax mode stops at the first pair that is true, and strict mode at the first that is unknown. */
static Truth
test_pairs(Walk *walk, const Step *step, const ItemList *left, const ItemList *right)
{
	Truth decisive = walk->lax ? TRUTH_TRUE : TRUTH_UNKNOWN;
	Truth best = TRUTH_FALSE;

	for (int32 i = 0; i < left->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int32 j = 0; j < (right != NULL ? right->count : 1); j++)
		{
			Truth truth;

			if (!budget_spend(walk->budget, 1))
				return TRUTH_UNKNOWN;
			truth = scalar_test(step, &left->items[i], right != NULL ? &right->items[j] : NULL, walk->budget);
			if (truth == decisive)
				return truth;
			best = Max(best, truth);
		}
	}
	return best;
}

static Truth
test_operands(Walk *walk, const Step *step, const JsonItem *item)
{
	ItemList left;
	ItemList right;
	Truth truth = TRUTH_UNKNOWN;

	items_init(&right, false);
	if (collect(walk, step->left, item, &left, true) &&
		(step->right == NULL || collect(walk, step->right, item, &right, true)))
		truth = test_pairs(walk, step, &left, step->right != NULL ? &right : NULL);
	items_free(walk, &left);
	items_free(walk, &right);
	return truth;
}

static Truth
test_connective(Walk *walk, const Step *step, const JsonItem *item)
{
	Truth decisive = truth_of(step->type == jpiOr);
	Truth left;
	Truth right;

	if (!budget_spend(walk->budget, 1) || !budget_check_stack(walk->budget))
		return TRUTH_UNKNOWN;
	left = test(walk, step->left, item);
	if (step->type == jpiNot)
		return TRUTH_TRUE - left;
	if (step->type == jpiIsUnknown)
		return truth_of(left == TRUTH_UNKNOWN);
	if (left == decisive)
		return left;
	right = test(walk, step->right, item);
	return step->type == jpiOr ? Max(left, right) : Min(left, right);
}

static Truth
test(Walk *walk, const Step *step, const JsonItem *item)
{
	if (step->type == jpiAnd || step->type == jpiOr || step->type == jpiNot || step->type == jpiIsUnknown)
		return test_connective(walk, step, item);
	return step->type == jpiExists ? test_exists(walk, step->left, item) : test_operands(walk, step, item);
}

static Outcome
run_filter(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	const JsonItem *outer = walk->current;
	Truth truth;

	walk->current = item;
	truth = test(walk, step->left, item);
	walk->current = outer;
	return truth == TRUTH_TRUE ? yield(walk, step, item, found) : GO_ON;
}

static Outcome
run_predicate(Walk *walk, const Step *step, const JsonItem *item, ItemList *found)
{
	Truth truth = test(walk, step, item);

	return yield(walk, step, &(JsonItem){truth == TRUTH_UNKNOWN ? ITEM_NULL : ITEM_BOOLEAN, truth == TRUTH_TRUE},
				 found);
}

/* The steps that, in lax mode, apply to each element of an array instead of to the array. */
static Outcome
run_on_elements(Walk *walk, const Step *step, const JsonItem *item, ItemList *found, bool unwrap)
{
	Outcome outcome = GO_ON;
	JsonItem result;

	if (unwrap && item->kind == ITEM_ARRAY)
	{
		for (int32 i = 0; i < item->length && outcome == GO_ON; i++)
			outcome = run_step(walk, step, child(item, i), found, false);
		return outcome;
	}
	if (step->type == jpiFilter)
		return run_filter(walk, step, item, found);
	if (step->type == jpiKeyValue)
		return run_keyvalue(walk, step, item, found);
	if (step->method != NULL)
		return scalar_apply_method(step, item, &result, walk->budget) ? yield(walk, step, &result, found) : FAILED;
	if (item->kind != ITEM_OBJECT)
		return mismatch(walk);
	if (step->type == jpiAnyKey)
		return yield_children(walk, step, item, 0, item->length - 1, found);
	if (!budget_spend(walk->budget, step->literal.length / BYTES_FOR_A_STEP))
		return FAILED;
	item = document_member(item, &step->literal);
	return item != NULL ? yield(walk, step, item, found) : mismatch(walk);
}

static Outcome
run_step(Walk *walk, const Step *step, const JsonItem *item, ItemList *found, bool unwrap)
{
	CHECK_FOR_INTERRUPTS();
	if (!budget_spend(walk->budget, 1) ||
		((step->next != NULL || step->left != NULL) && !budget_check_stack(walk->budget)))
		return FAILED;

	switch (step->type)
	{
		case jpiNull:
		case jpiBool:
		case jpiNumeric:
		case jpiString:
			return yield(walk, step, &step->literal, found);
		case jpiRoot:
			return yield(walk, step, walk->root, found);
		case jpiCurrent:
			return yield(walk, step, walk->current, found);
		case jpiLast:
			return yield_integer(walk, step, walk->last, found);
		case jpiAnyArray:
		case jpiIndexArray:
			return run_array_accessor(walk, step, item, found);
		case jpiAny:
			return run_descent(walk, step, item, found);
		case jpiType:
		{
			JsonItem name = item_of_text(ITEM_STRING, span_of(scalar_type_name(item)));

			return yield(walk, step, &name, found);
		}
		case jpiSize:
			if (item->kind != ITEM_ARRAY && !walk->lax)
				return mismatch(walk);
			return yield_integer(walk, step, item->kind == ITEM_ARRAY ? item->length : 1, found);
		case jpiAdd:
		case jpiSub:
		case jpiMul:
		case jpiDiv:
		case jpiMod:
			return run_arithmetic(walk, step, item, found);
		case jpiPlus:
		case jpiMinus:
			return run_sign(walk, step, item, found);
		case jpiKey:
		case jpiAnyKey:
		case jpiFilter:
		case jpiKeyValue:
			return run_on_elements(walk, step, item, found, unwrap);
		default:
			return step->method != NULL ? run_on_elements(walk, step, item, found, unwrap) :
										  run_predicate(walk, step, item, found);
	}
}

/* People write both "$.total > 100" and "$.total ? (@ > 100)", and mean the same. */
static bool
selects_items(const Step *step)
{
	while (step != NULL && step->type != jpiFilter)
		step = step->next;
	return step != NULL;
}

bool
evaluate(const Program *program, const JsonItem *payload, Budget *budget)
{
	Walk walk = {.budget = budget, .root = payload, .current = payload, .lax = program->lax, .lenient = program->lax};
	ItemList list;

	if (selects_items(program->first))
		return test_exists(&walk, program->first, payload) == TRUTH_TRUE;
	collect(&walk, program->first, payload, &list, false);
	return list.count == 1 && list.items[0].kind == ITEM_BOOLEAN && list.items[0].length == 1;
}

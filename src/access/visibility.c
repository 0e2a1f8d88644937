/*
 * visibility.c
 *		may_see(), the condition that every public view ends in, and what the planner should know of it.
 *
 * The rules are in sql/extension/access/scope.sql.  Two things here are only for speed, and neither lets a row
 * through that may_see() refuses.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "access/manager.h"
#include "access/visibility.h"
#include "store/calls.h"
#include "store/values.h"

PG_FUNCTION_INFO_V1(vector_webhooks_may_see);
PG_FUNCTION_INFO_V1(vector_webhooks_may_see_support);

typedef struct Tenants
{
	bool all;
	int count;
	Datum *names; /* sorted */
} Tenants;

typedef struct Visible
{
	Oid role;
	Tenants read;
	Tenants managed;
} Visible;

static planner_hook_type next_planner;

static int
compare_names(const void *a, const void *b)
{
	Span left = value_text(*(const Datum *) a);
	Span right = value_text(*(const Datum *) b);

	if (left.length != right.length)
		return left.length < right.length ? -1 : 1;
	return memcmp(left.start, right.start, left.length);
}

/* A null array stands for all. */
static Tenants
tenants_of(NullableDatum array, MemoryContext context)
{
	Tenants tenants = {.all = array.isnull};
	MemoryContext old_context;

	if (tenants.all)
		return tenants;
	old_context = MemoryContextSwitchTo(context);
	deconstruct_array(DatumGetArrayTypePCopy(array.value), TEXTOID, -1, false, TYPALIGN_INT, &tenants.names, NULL,
					  &tenants.count);
	qsort(tenants.names, tenants.count, sizeof(Datum), compare_names);
	MemoryContextSwitchTo(old_context);
	return tenants;
}

static Visible *
load_visible(MemoryContext context)
{
	Visible *visible = MemoryContextAllocZero(context, sizeof(Visible));

	visible->role = GetUserId();
	visible->read = tenants_of(CALL_SQL(read_tenants, ARG(ObjectIdGetDatum(visible->role))), context);
	if (!visible->read.all)
		visible->managed = tenants_of(CALL_SQL(managed_tenants, ARG(ObjectIdGetDatum(visible->role))), context);
	return visible;
}

static bool
includes(const Tenants *tenants, Datum name)
{
	return tenants->all || bsearch(&name, tenants->names, tenants->count, sizeof(Datum), compare_names) != NULL;
}

/* Views call this for each row, so the bindings are read once for a query. */
Datum
vector_webhooks_may_see(PG_FUNCTION_ARGS)
{
	Visible *visible = fcinfo->flinfo->fn_extra;

	if (visible == NULL || visible->role != GetUserId())
		fcinfo->flinfo->fn_extra = visible = load_visible(fcinfo->flinfo->fn_mcxt);
	if (visible->read.all || PG_ARGISNULL(0))
		PG_RETURN_BOOL(visible->read.all);
	PG_RETURN_BOOL(
		includes(&visible->read, PG_GETARG_DATUM(0)) ||
		(!PG_ARGISNULL(1) && manager_reaches(PG_GETARG_CHAR(1)) && includes(&visible->managed, PG_GETARG_DATUM(0))));
}

static void
forget_plans(Datum argument, int cache, uint32 hash)
{
	ResetPlanCache();
}

/* A plan that outlived the bindings would show too little.  vector_grant ends it too, by changing privileges. */
static void
tie_plan_to_bindings(PlannerGlobal *plan)
{
	static bool watching = false;

	if (!watching)
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_plans, 0);
	watching = true;
	plan->dependsOnRole = true;
	plan->transientPlan = true;
}

/* Builds tenant = ANY (the tenants that the role reads or manages). */
static Expr *
make_tenant_condition(Expr *tenant, const Visible *visible)
{
	int count = visible->read.count + visible->managed.count;
	Datum *names = palloc_array(Datum, count);
	ScalarArrayOpExpr *any = makeNode(ScalarArrayOpExpr);

	for (int i = 0; i < count; i++)
		names[i] = i < visible->read.count ? visible->read.names[i] : visible->managed.names[i - visible->read.count];

	/* With an equality, the rest of an index on the tenant gives the order. */
	if (count == 1)
		return make_opclause(TextEqualOperator, BOOLOID, false, tenant,
							 (Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, names[0], false, false),
							 InvalidOid, DEFAULT_COLLATION_OID);

	any->opno = TextEqualOperator;
	any->opfuncid = F_TEXTEQ;
	any->useOr = true;
	any->inputcollid = DEFAULT_COLLATION_OID;
	any->location = -1;
	any->args =
		list_make2(tenant, makeConst(TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1,
									 PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT)),
									 false, false));
	return (Expr *) any;
}

/* For a role that is bound to tenants, adds to the call a condition that an index can use. */
static Expr *
narrow_to_bindings(PlannerInfo *root, FuncExpr *call)
{
	Visible *visible;

	if (root == NULL || root->glob == NULL || !IsA(linitial(call->args), Var) ||
		!equal(lthird(call->args), makeBoolConst(false, false)))
		return NULL;
	visible = load_visible(CurrentMemoryContext);
	if (visible->read.all || visible->managed.all)
		return NULL;

	tie_plan_to_bindings(root->glob);

	/* The planner simplifies the parts of an AND again, and would never end. */
	call = copyObject(call);
	lthird(call->args) = makeBoolConst(true, false);
	return make_andclause(list_make2(make_tenant_condition(copyObject(linitial(call->args)), visible), call));
}

Datum
vector_webhooks_may_see_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
	{
		SupportRequestSimplify *simplify = (SupportRequestSimplify *) request;

		PG_RETURN_POINTER(narrow_to_bindings(simplify->root, simplify->fcall));
	}
	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);

	/* Either the role sees all, or the added condition carries the estimate. */
	((SupportRequestSelectivity *) request)->selectivity = 1;
	PG_RETURN_POINTER(request);
}

static bool
begins_with_may_see(Node *condition)
{
	Oid function;

	if (is_andclause(condition))
		condition = linitial(((BoolExpr *) condition)->args);
	if (!is_funcclause(condition))
		return false;
	function = ((FuncExpr *) condition)->funcid;
	return strcmp(get_func_name(function), "may_see") == 0 &&
		   strcmp(get_namespace_name(get_func_namespace(function)), "vector_internal") == 0;
}

/* The table of a view that only picks rows and columns from it, under may_see(); otherwise NULL. */
static RangeTblEntry *
guarded_table(Query *view)
{
	List *from = view->jointree->fromlist;
	RangeTblEntry *table;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef) || view->hasAggs || view->groupClause != NIL ||
		view->havingQual != NULL || view->hasTargetSRFs || !begins_with_may_see(view->jointree->quals))
		return NULL;
	table = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, view->rtable);
	return table->rtekind == RTE_RELATION && table->securityQuals == NIL ? table : NULL;
}

/*
 * A security barrier is planned on its own, so ORDER BY ... LIMIT above it cannot use an index below it.  Row-level
 * security gives the same protection without that: nothing that could leak, the planner's estimators included,
 * gets a row before the policy has passed it.  Policies do not apply to a superuser's views, so this turns the
 * barrier's condition into what a policy would have become.
 */
static bool
barriers_to_policies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, barriers_to_policies, context, QTW_EXAMINE_RTES_AFTER);
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *view = (RangeTblEntry *) node;
		RangeTblEntry *table =
			view->rtekind == RTE_SUBQUERY && view->security_barrier ? guarded_table(view->subquery) : NULL;

		if (table != NULL)
		{
			table->securityQuals = list_make1(view->subquery->jointree->quals);
			view->subquery->jointree->quals = NULL;
			view->security_barrier = false;
		}
		return false;
	}
	return expression_tree_walker(node, barriers_to_policies, context);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (query->commandType == CMD_SELECT)
		barriers_to_policies((Node *) query, NULL);
	return next_planner(query, text, options, parameters);
}

void
visibility_install_hook(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_query;
}

/*
 * visibility.c
 *		may_see(), the condition that every public view ends in, and what the planner should know of it.
 *
 * The rules are in sql/extension/access/scope.sql.  The support function is only for speed, and lets no row
 * through that may_see() refuses.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "access/manager.h"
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

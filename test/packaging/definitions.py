"""The extension's objects in a form that two databases can be compared by."""

from difflib import unified_diff

# The token is random by design.  Columns are in the order of their names: an update can only add them at the end.
DEFINITIONS = """
SELECT pg_describe_object(d.classid, d.objid, 0), obj_description(d.objid, d.classid::regclass::name),
    (SELECT (pg_get_functiondef(p.oid), p.proowner, ARRAY(SELECT unnest(p.proacl)::text ORDER BY 1))::text
     FROM pg_proc p WHERE (p.tableoid, p.oid) = (d.classid, d.objid) AND p.proname <> 'token' AND p.prokind <> 'a'),
    (SELECT (pg_get_viewdef(c.oid), c.relowner, ARRAY(SELECT unnest(c.reloptions) ORDER BY 1),
             c.oid = ANY (e.extconfig),
             ARRAY(SELECT unnest(coalesce(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char",
                                                               c.relowner)))::text ORDER BY 1),
             ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attcollation, attnotnull, attgenerated,
                           pg_get_expr(adbin, adrelid))
                   FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                   WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attname),
             ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
             ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
             ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1))::text
     FROM pg_class c WHERE (c.tableoid, c.oid) = (d.classid, d.objid)
        OR c.relkind = 'c' AND ('pg_type'::regclass::oid, c.reltype) = (d.classid, d.objid))
FROM pg_depend d JOIN pg_extension e ON (e.tableoid, e.oid) = (d.refclassid, d.refobjid)
WHERE d.deptype = 'e' AND e.extname LIKE 'vector%'
"""


def assert_same_objects(db, other):
    lines = ([f"{row[0]}: {line}" for row in sorted(each.rows(DEFINITIONS)) for line in str(row[1:]).split("\\n")]
             for each in (db, other))
    differences = "\n".join(unified_diff(*lines, "this database", "the other", n=0, lineterm=""))
    if differences:
        raise AssertionError(differences)

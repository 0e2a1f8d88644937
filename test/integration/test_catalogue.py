"""The event catalogue: its export, its examples, and types that it lacks."""

from harness import run_node

VALIDATE = """
    const {Validator} = require('@seriousme/openapi-schema-validator');
    const results = [];
    for (const document of input) {
        const validator = new Validator();
        const result = await validator.validate(document);
        results.push({...result, version: validator.version});
    }
    return results;"""

SCHEMA = {"type": "object", "properties": {"total": {"$ref": "#/$defs/money"}, "parent": {"$ref": "#"}},
          "$defs": {"money": {"type": "number", "description": 'not a "$ref": "#/here"', "default": None}}}


def test_the_export_is_valid_openapi_and_for_every_reader(db):
    empty = db.value("SELECT vector_event_types_openapi()")
    db.sql("""SELECT vector_event_type_define(' order.paid\n', 'Paid in full.', %s, '{"total": 5, "note": null}'),
                     vector_event_type_define('order.old'), vector_event_type_define('gone', schema => 'true'),
                     vector_event_type_define('order.paid', deprecated => true), vector_event_type_drop('gone');
              CREATE ROLE customer LOGIN; SELECT vector_grant('customer', 'reader', 'acme')""", SCHEMA)
    with db.connect(user="customer") as customer:
        assert customer.rows("SELECT name, description, schema, deprecated FROM vector_event_types ORDER BY 1") == [
            ("order.old", None, None, False), ("order.paid", "Paid in full.", SCHEMA, True)]
        document = customer.value("SELECT vector_event_types_openapi('Shop')")
        assert customer.error("SELECT vector_event_type_drop('order.old')").pgcode == "42501"

    assert (document["info"]["title"], set(document["webhooks"])) == ("Shop", {"order.old", "order.paid"})
    operation = document["webhooks"]["order.paid"]["post"]
    assert (operation["description"], operation["deprecated"]) == ("Paid in full.", True)
    assert operation["requestBody"]["content"]["application/json"]["example"]["data"] == {"total": 5, "note": None}
    assert document["components"]["schemas"]["order.paid"] == {**SCHEMA, "properties": {
        "total": {"$ref": "#/components/schemas/order.paid/$defs/money"},
        "parent": {"$ref": "#/components/schemas/order.paid"}}}

    *good, bad = run_node(VALIDATE, [empty, document, {**document, "webhooks": {"a": {"post": {"responses": 1}}}}])
    assert good == [{"valid": True, "version": "3.1"}] * 2
    assert not bad["valid"]

    for call, state in [("define('a.*')", "22023"), ("define(NULL)", "22004"), ("define('a', schema => '[]')", "22023"),
                        (r"""define('a', example => '"\u0000"')""", "22P05"), ("drop('gone')", "42704")]:
        assert db.error(f"SELECT vector_event_type_{call}").pgcode == state


def test_an_example_goes_to_one_endpoint_whatever_it_subscribes_to(db, receiver):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme', '{other}')", receiver.url("/a"))
    db.sql("""SELECT vector_event_type_define('paid', example => '{"b": 1,  "a": 2}'), vector_event_type_define('bare'),
                     vector_endpoint_create(%s, 'acme')""", receiver.url("/b"))

    message_id = db.value("SELECT vector_send_example(%s, 'paid', 'acme')", endpoint)

    (request,) = receiver.wait_for(1)
    assert (request.id, request.path, request.json["type"]) == (message_id, "/a", "paid")
    assert request.body.endswith(b'"data":{"b": 1,  "a": 2},"test":true}')
    assert db.value("SELECT count(*) FROM vector_deliveries") == 1
    for arguments, state in [("'paid', 'globex'", "42704"), ("'nothing'", "42704"), ("'bare'", "55000")]:
        assert db.error(f"SELECT vector_send_example(%s, {arguments})", endpoint).pgcode == state


def test_unknown_types_are_allowed_warned_of_or_refused(db):
    with db.connect() as session:
        session.sql("SET vector.unknown_event_types = error")
        db.sql("""SELECT vector_event_type_define('t.created');
                  CREATE TABLE t (id int);
                  CREATE TRIGGER t AFTER INSERT OR DELETE ON t
                      FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=*')""")

        session.sql("INSERT INTO t VALUES (1), (2), (3); SELECT vector_send('t.created', '{}')")
        for statement in ("SELECT vector_send('t.craeted', '{}')", "DELETE FROM t"):
            assert "vector_event_type_define" in session.error(statement).diag.message_hint

        session.sql("SET vector.unknown_event_types = warn; DELETE FROM t")
        session.sql("RESET vector.unknown_event_types; SELECT vector_send('t.craeted', '{}')")
        assert [notice.splitlines()[0] for notice in session.notices] == [
            'WARNING:  event type "t.deleted" is not in the catalogue']
    assert db.value("SELECT count(*) FROM vector_messages") == 8


def test_types_may_share_an_id_or_an_anchor_and_each_keeps_its_meaning(db):
    def schemas(kind):
        value, base = {"type": kind}, "https://example.com/"
        return [{"$id": base + "order#", "$defs": {"v": value}, "properties": {"v": {"$ref": "#/$defs/v"}}},
                {"$id": base + "self", "$defs": {"v": value}, "properties": {"v": {"$ref": base + "self#/$defs/v"}}},
                {"$defs": {"v": {"$id": base + "part", "$defs": {"w": value}, "allOf": [{"$ref": "#/$defs/w"}]}},
                 "properties": {"v": {"$ref": base + "part"}}},
                {"$defs": {"v": {"$anchor": "v", **value}}, "properties": {"v": {"$ref": "#v"}}},
                {"$defs": {"v": {"$id": "#old", **value}}, "properties": {"v": {"$ref": "#old"}}},
                {"$id": "#", "properties": {"v": {"$id": "#/properties/v", **value}}}]

    types = {f"{kind}.{n}": schema for kind in ("number", "string") for n, schema in enumerate(schemas(kind))}
    for name, schema in types.items():
        db.sql("SELECT vector_event_type_define(%s, schema => %s)", name, schema)
    document = db.value("SELECT vector_event_types_openapi()")
    assert document["components"]["schemas"]["number.1"] == types["number.1"]
    assert run_node(VALIDATE, [document]) == [{"valid": True, "version": "3.1"}]
    assert run_node("""
        const ajv = new (require('ajv/dist/2020'))({ strict: false });
        ajv.addSchema({ $defs: input, $id: 'https://example.com/openapi' });
        return Object.keys(input).map(name =>
            [name, ajv.validate(`https://example.com/openapi#/$defs/${name}`, { v: 1 })]);
        """, document["components"]["schemas"]) == [
        [name, name.startswith("number")] for name in types]

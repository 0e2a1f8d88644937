"""The changelog's queries run on the last release, and each finds what its break affects."""

import hmac
import re

from harness import ROOT

BREAKS = re.search(r"^### Breaks\n(.*?)^## ", (ROOT / "docs/changelog.md").read_text(), re.DOTALL | re.MULTILINE)[1]
QUERIES = [query for block in re.findall(r"^```sql\n(.*?)^```", BREAKS, re.DOTALL | re.MULTILINE)
           for query in re.split(r";\n+", block) if query.strip()]

UNAFFECTED = """
    CREATE ROLE app; SELECT vector_grant('app', 'sender');
    CREATE VIEW of_acme AS SELECT * FROM vector_log('acme');
    SELECT vector_endpoint_create('http://127.0.0.1:1/', 'acme', filter => '$.total > 1 && $.price == "$5"');
    SELECT vector_send('a', '{"total": 2, "price": "$5"}', 'acme'), vector_recover('-infinity', tenant => 'acme')"""

# What the new library refuses to store is written as the old one did.
AFFECTED = """
    SELECT vector_recover('-infinity'), vector_retention('30'), vector_source_create('hub', 'github', 'key');
    CREATE VIEW of_all AS SELECT * FROM vector_log(NULL);
    CREATE ROLE web; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO web;
    SELECT vector_send('aimed', '{"total": 2, "price": "$5"}', 'acme');
    UPDATE vector_internal.messages SET tenant = NULL WHERE event_type = 'aimed';
    SELECT vector_endpoint_set_format(id, template => '{"a": 1}'), vector_endpoint_disable(id) FROM vector_endpoints;
    UPDATE vector_internal.endpoints SET filter = '$total > 1'"""


def test_each_query_finds_what_is_affected_and_nothing_else(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql(UNAFFECTED)
    assert len(QUERIES) > 8
    assert [query for query in QUERIES if db.rows(query)] == []

    db.sql(AFFECTED)
    signature = {"X-Hub-Signature-256": "sha256=" + hmac.new(b"key", b"{}", "sha256").hexdigest()}
    db.sql("SELECT vector_receive('hub', %s, '{}')", signature)
    assert [query for query in QUERIES if not db.rows(query)] == []

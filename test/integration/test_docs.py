"""The manual: each page's SQL runs as it stands, its links lead somewhere, and it names all of the interface."""

import re

import pytest

from harness import ROOT, Receiver

PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EXAMPLES = {name: "\n".join(blocks) for name, text in sorted(PAGES.items())
            if (blocks := re.findall(r"^```sql\n(.*?)^```", text, re.DOTALL | re.MULTILINE))}

# Their examples need other servers or versions, and have tests of their own.
ELSEWHERE = {"docs/scale-out.md", "docs/tutorial.md", "docs/updating.md"}


@pytest.fixture(scope="module")
def server(new_module_cluster, installation):
    """The examples name real hosts, so nothing is sent, and whatever were would end at a proxy of ours."""
    with Receiver() as proxy:
        yield new_module_cluster(
            shared_preload_libraries="vector_webhooks" + ", pg_cron" * installation.has_extension("pg_cron"),
            cron_database_name="app", vector_enabled=False, vector_proxy=proxy.url(""), wal_level="logical",
            vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="webhooks@example.com")


@pytest.mark.parametrize("page", sorted(EXAMPLES.keys() - ELSEWHERE))
def test_the_examples_run(server, require_extension, page):
    script = EXAMPLES[page]
    db = server.create_database("app", extension=None if "CREATE EXTENSION vector" in script else "vector_webhooks")
    try:
        if re.search(r"vector_(un)?schedule|cron\.|pg_cron", script):
            require_extension("pg_cron")
            if "pg_cron" not in script:
                db.sql("CREATE EXTENSION pg_cron")

        # Settings are checked and stored, but not put into effect.
        script = script.replace("pg_reload_conf()", "true")
        server.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", db.name, input=script)
    finally:
        db.drop()
        server.admin.sql("ALTER SYSTEM RESET ALL")
        for role in server.admin.column("SELECT oid::regrole::text FROM pg_roles WHERE oid > 16383"):
            server.admin.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken = []
    beside_the_code = [*ROOT.glob("src/**/README.md"), *ROOT.glob("sql/**/README.md"), ROOT / "test/README.md",
                       *ROOT.glob(".github/*.md")]
    for name, text in [*PAGES.items(), *((path, path.read_text()) for path in beside_the_code)]:
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
            target = (ROOT / name).parent / file if file else ROOT / name
            if not target.exists() or anchor and anchor not in anchors(target.read_text()):
                broken.append(f"{name}: {file}#{anchor}")
    assert broken == []
    assert [name for name in PAGES if name != "README.md" and f"({name})" not in PAGES["README.md"]] == []


def test_the_reference_has_every_function_view_and_setting(db):
    reference = PAGES["docs/reference.md"]
    objects = db.column("SELECT DISTINCT name FROM vector_internal.members WHERE public")
    assert [name for name in objects if not re.search(rf"`{name}[`(]", reference)] == []

    settings = db.column("SELECT substr(name, 8) FROM pg_settings WHERE name LIKE 'vector.%%'")
    rows = re.findall(r"^\| (`.*?) \|", reference.split("\n## Settings\n")[1], re.MULTILINE)
    documented = set(re.findall(r"`(\w+)`", " ".join(rows)))
    assert set(settings) - documented == set()
    for hidden in documented - set(settings):  # pg_settings leaves out some that hold secrets
        db.sql(f"SHOW vector.{hidden}")


def test_the_reference_gives_each_functions_arguments_in_their_order(db):
    documented = {(name, *re.findall(r"(?:^|, )(\w+)", arguments))
                  for name, arguments in re.findall(r"`(vector_\w+)\(([^`]*)\)`", PAGES["docs/reference.md"])}
    routines = db.rows("""SELECT name, coalesce(proargnames[1:pronargs], '{}') AS arguments
                          FROM vector_internal.members m JOIN pg_proc p ON (p.tableoid, p.oid) = (m.classid, m.objid)
                          WHERE public""")
    assert documented == {(name, *arguments) for name, arguments in routines}

"""The checks of `make lint` that need the build's flags, a server or npm.  Each returns what it found."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, Build, Cluster, Installation, node_modules, run

NODE_TOOLS = ROOT / "test/tools/package.json"

# A trigger function is checked once for each table that it is attached to.
PLPGSQL_FINDINGS = """
SELECT format('%s, line %s: %s: %s', p.oid::regprocedure, c.lineno, c.level, concat_ws(' / ', c.message, c.detail))
FROM pg_proc p
JOIN pg_language l ON l.oid = p.prolang AND l.lanname = 'plpgsql'
LEFT JOIN pg_trigger t ON t.tgfoid = p.oid
CROSS JOIN plpgsql_check_function_tb(p.oid, coalesce(t.tgrelid, 0), fatal_errors => false,
    oldtable => t.tgoldtable, newtable => t.tgnewtable, anycompatibletype => 'jsonb') c
WHERE p.prorettype <> 'trigger'::regtype OR t.oid IS NOT NULL
ORDER BY p.oid, c.lineno
"""
OUTBOX_TRIGGER = """
CREATE TABLE orders (id int);
CREATE TRIGGER orders AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=*');
"""


def warnings() -> str:
    return Build().make("--keep-going", "all", check=False)


def clang_tidy() -> str:
    flags = Build().preprocessor_flags()
    our_headers = f"--header-filter=^{re.escape(str(ROOT))}/src/"

    def check(source: Path) -> str:
        result = run("clang-tidy", "--quiet", our_headers, source, "--", *flags, check=False)
        return (result.stdout or result.stderr) if result.returncode else ""

    sources = [ROOT / name for name in os.environ.get("F", "").split()] or sorted((ROOT / "src").rglob("*.c"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return "".join(pool.map(check, sources))


def plpgsql_check() -> str:
    with Cluster(Installation(), shared_preload_libraries="vector_webhooks, pg_cron") as cluster:
        database = cluster.admin
        database.sql("CREATE EXTENSION vector; CREATE EXTENSION pg_cron; CREATE EXTENSION plpgsql_check")
        outbox = cluster.create_database(extension="plpgsql_check")
        cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", outbox.name,
                    input=database.value("SELECT vector_outbox_sql()") + OUTBOX_TRIGGER)
        return "\n".join(database.column(PLPGSQL_FINDINGS) + outbox.column(PLPGSQL_FINDINGS))


def node_tool(name: str, *arguments: object) -> str:
    modules = node_modules(NODE_TOOLS)
    result = run(modules / ".bin" / name, *arguments, env={"NODE_PATH": str(modules)}, cwd=ROOT, check=False)
    return result.stdout + result.stderr if result.returncode else ""


def eslint() -> str:
    return node_tool("eslint", "--config", "test/tools/eslint.config.cjs", "--max-warnings", 0, ".")


def tsc() -> str:
    """The JSDoc types of the portal's page, which runs in a browser, and of what runs in Node.js."""
    in_node = ["--module", "node16", "--lib", "es2023", "--typeRoots", f"{node_modules(NODE_TOOLS)}/@types"]
    programs = {"src/portal": ["--module", "es2022", "--lib", "es2023,dom,dom.iterable"],
                "src/poll": in_node, "docs/examples": in_node}
    return "".join(node_tool("tsc", "--noEmit", "--allowJs", "--checkJs", "--strict", "--skipLibCheck",
                             "--target", "es2022", *options, *sorted((ROOT / folder).glob("*.*js")))
                   for folder, options in programs.items())


CHECKS = {"warnings": warnings, "clang-tidy": clang_tidy, "plpgsql_check": plpgsql_check, "eslint": eslint, "tsc": tsc}

if __name__ == "__main__":
    sys.exit(CHECKS[sys.argv[1]]() or 0)

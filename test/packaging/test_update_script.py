"""The quick checks of the update scripts.  test_update.py runs them on real releases, under load."""

import pytest
from definitions import assert_same_objects

from harness.releases import RELEASES


@pytest.mark.parametrize("version", RELEASES)
def test_the_update_gives_the_objects_and_privileges_of_a_new_installation(cluster, version):
    cluster.admin.sql("CREATE ROLE s; CREATE ROLE b; CREATE ROLE r; CREATE ROLE a; CREATE ROLE other SUPERUSER")
    updated, fresh = cluster.create_database(extension=f"vector VERSION '{version}'"), cluster.create_database()
    for db in (updated, fresh):
        db.sql("""SELECT vector_grant('s', 'sender'), vector_grant('b', 'reader', 'acme'), vector_grant('r', 'reader'),
                         vector_grant('a', 'admin')""")

    updated.sql("SET ROLE other; ALTER EXTENSION vector UPDATE")
    assert_same_objects(updated, fresh)


def test_an_object_that_cannot_follow_its_function_stops_the_update_and_is_named(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("CREATE TABLE t (n int CONSTRAINT odd CHECK (vector_send('a', '{}') IS NOT NULL))")
    assert "constraint odd on table public.t" in db.error("ALTER EXTENSION vector UPDATE").diag.message_primary
    assert db.value("SELECT extversion FROM pg_extension WHERE extname = 'vector'") == "0.2.0"

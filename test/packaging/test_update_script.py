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

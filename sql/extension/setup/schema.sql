-- The private schema, and the functions that its tables' defaults use.  An update leaves these as they are.

CREATE SCHEMA vector_internal;
COMMENT ON SCHEMA vector_internal IS 'private objects of the webhook extension; use the vector_* functions and views';

-- Workers recognise the extension by this function, whatever name it was installed under.
CREATE FUNCTION vector_internal.library_version() RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_library_version';

-- Has the launcher look at this database after commit.  Fails unless the library was preloaded.
CREATE FUNCTION vector_internal.wake_launcher() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_wake_launcher';
SELECT vector_internal.wake_launcher();

-- Whatever can reach the outside world has a column made_in, which holds this_database(): a random
-- token combined with the database's OID and the mark of the server's last restore.  Rows that were made elsewhere
-- arrived by dump, template, logical replication or base backup, and are held until vector_resume().  The token is a
-- function and not a row, because pg_upgrade carries definitions over while pg_dump and logical replication do not.
DO $$
BEGIN
    EXECUTE format('CREATE FUNCTION vector_internal.token() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN %L::bigint',
                   uuid_hash_extended(gen_random_uuid(), 0));
END $$;

-- That mark, for when pg_upgrade has left its file behind.  See src/store/restore.c.
CREATE FUNCTION vector_internal.noted_restore() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN '0'::bigint;

CREATE FUNCTION vector_internal.this_database() RETURNS bigint
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_this_database';

-- A UUID of version 7.
CREATE FUNCTION vector_internal.new_id() RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_new_id';

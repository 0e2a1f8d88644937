-- this_database() needs it, so it comes before all else.
CREATE FUNCTION vector_internal.noted_restore() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN '0'::bigint;

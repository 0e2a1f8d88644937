-- The audit trail.

-- Whom to name for the public call that is running: the role, and then the owner of the SECURITY DEFINER
-- function that the call came through, if any.  Null if the call has been audited already.
CREATE FUNCTION vector_internal.claim_audit() RETURNS text[]
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_claim_audit';

-- Writes a line to the server's log, without the statement, which may hold a secret.
CREATE FUNCTION vector_internal.log_audit(entry jsonb) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_log_audit';

-- Only the first audit of a public call counts, so a function audits before it calls another that does.
-- The tenant may be left to the endpoint.  details must hold no secret or payload.
CREATE FUNCTION vector_internal.audit(action text, tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL,
                                      details jsonb DEFAULT NULL) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    roles constant text[] := vector_internal.claim_audit();
    read_only constant boolean := current_setting('transaction_read_only')::boolean;
    entry vector_internal.audit_trail;
BEGIN
    IF roles IS NULL THEN
        RETURN;
    END IF;
    entry.id := vector_internal.new_id();
    entry.at := vector_internal.id_time(entry.id);
    entry.role := roles[1];
    entry.actor := nullif(left(current_setting('vector.actor'), 256), '');
    entry.action := action;
    entry.tenant := coalesce(nullif(tenant, ''),
                             (SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = endpoint_id));
    entry.endpoint_id := endpoint_id;
    entry.details := jsonb_strip_nulls(coalesce(details, '{}') || jsonb_build_object('through', roles[2]));

    -- A rollback undoes a change along with its row, but it does not unread a secret.
    IF read_only OR action LIKE '%.read\_secret' THEN
        PERFORM vector_internal.log_audit(to_jsonb(entry) || jsonb_build_object('database', current_database()));
    END IF;
    IF NOT read_only THEN
        INSERT INTO vector_internal.audit_trail SELECT entry.*;
    END IF;
END $$;

CREATE VIEW @extschema@.vector_audit WITH (security_barrier) AS
    SELECT id, at, role, actor, action, tenant, endpoint_id, details
    FROM vector_internal.audit_trail
    WHERE vector_internal.may_see(tenant);
CALL vector_setup.expose('vector_audit', 'any reader', 'who changed what or read a secret, and when; kept for a year');

CREATE FUNCTION vector_internal.expire_audit(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id uuid;
BEGIN
    s.cutoff := now() - interval '1 year';
    last_id := vector_internal.end_of_batch(s, 'audit_trail');
    DELETE FROM vector_internal.audit_trail WHERE ctid = ANY (ARRAY(
        SELECT a.ctid FROM vector_internal.audit_trail a WHERE a.id > s.position AND a.id <= last_id
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_audit');

CREATE FUNCTION vector_internal.erase_audit(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('audit_rows', vector_internal.erase_rows('audit_trail', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_audit');

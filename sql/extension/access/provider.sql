-- What the provider keeps from a customer: a message before its time, the payload of one that was retracted, and the
-- undoing of a pause, a disabling or a cancel.  A customer is a manager, or holds a tenant's token for the portal.

-- Whether a customer made the public call that is running.
CREATE FUNCTION vector_internal.by_customer() RETURNS boolean
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'vector_webhooks_by_customer';

-- The rest of the public call that is running is the provider's, even with only a manager's reach.
CREATE FUNCTION vector_internal.act_for_provider() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_act_for_provider';

CREATE FUNCTION vector_internal.acting_party() RETURNS text LANGUAGE sql STABLE PARALLEL RESTRICTED
    RETURN CASE WHEN vector_internal.by_customer() THEN 'customer' ELSE 'provider' END;

-- These two are for functions, and take a message's column.  A view goes by the role instead: see log/scoped.sql.
CREATE FUNCTION vector_internal.is_embargoed(delayed_until timestamptz) RETURNS boolean LANGUAGE sql STABLE
    RETURN delayed_until IS NOT NULL AND delayed_until > statement_timestamp() AND vector_internal.by_customer();

CREATE FUNCTION vector_internal.is_withheld(retracted_at timestamptz) RETURNS boolean LANGUAGE sql STABLE
    RETURN retracted_at IS NOT NULL AND vector_internal.by_customer();

-- Comes before a change to what party did.  deed is like "paused this endpoint".
CREATE FUNCTION vector_internal.require_own_deed(party text, deed text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF party = 'provider' AND vector_internal.by_customer() THEN
        PERFORM vector_internal.refuse(concat('the provider has ', deed, ': ' || reason),
                                       'Only the provider can change that. Get in touch with them.',
                                       'insufficient_privilege');
    END IF;
END $$;

-- The provider's words for the customer.
CREATE FUNCTION vector_internal.clean_reason(argument text, reason text) RETURNS text LANGUAGE sql
    RETURN vector_internal.check_text(
        argument, nullif(vector_internal.one_line(vector_internal.trim_pasted(reason), 501), ''), 500);

-- The error of a delivery that the caller cancels.
CREATE FUNCTION vector_internal.cancel_reason() RETURNS text LANGUAGE sql STABLE
    RETURN CASE WHEN vector_internal.by_customer() THEN 'cancelled by the customer' ELSE 'cancelled by hand' END;

-- For a row of history.
CREATE FUNCTION vector_internal.cancelled_by_provider(status text, error text) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (status = 'cancelled' AND error = 'cancelled by hand') IS TRUE;

-- Whether the provider cancelled a message for an endpoint, or with null for any, and has not recovered it.
CREATE FUNCTION vector_internal.was_stopped(message_id uuid, endpoint_id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (SELECT FROM vector_internal.history h
                   WHERE h.message_id = message_id AND (h.endpoint_id = endpoint_id) IS NOT FALSE
                     AND vector_internal.cancelled_by_provider(h.status, h.error));
END $$;

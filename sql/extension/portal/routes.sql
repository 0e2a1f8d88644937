-- The API.  A route's fields are its handler's arguments, and {id} is the first of them.
--
--   answer   null: the handler's result, as {"data": [...]} if that is a set.  endpoint, created: the endpoint,
--            as it is afterwards.  nothing.  raw: the result is the body.  Any other word: {word: result}.
--   access   read: any token.  write: not a read-only one.  A route of operators' has "all " before that.
--            secret: see poll.sql.
--   rate     see portal_charge()

CREATE FUNCTION vector_internal.portal_routes() RETURNS SETOF vector_internal.portal_route LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    VALUES
    ('GET', '/api/session', 'portal_session', NULL, 'read', NULL, 'Whose token this is'),
    ('GET', '/api/event-types', 'portal_event_types', NULL, 'read', NULL, 'The catalogue of event types'),
    ('GET', '/api/labels', 'portal_labels', NULL, 'read', NULL, 'Up to 200 labels that the latest messages carry'),
    ('GET', '/api/chart', 'portal_chart', NULL, 'read', NULL, 'Attempts and failures over 1 to 90 days'),

    ('GET', '/api/endpoints', 'portal_endpoints', NULL, 'read', NULL, 'Endpoints and their health, newest first'),
    ('POST', '/api/endpoints', 'vector_endpoint_create', 'created', 'write', 'changes', 'Add an endpoint'),
    ('GET', '/api/endpoints/{id}', 'portal_endpoint', NULL, 'read', NULL, 'One endpoint'),
    ('PATCH', '/api/endpoints/{id}', 'vector_endpoint_update', 'endpoint', 'write', 'changes',
     'Change the given fields; null puts one back to its default'),
    ('DELETE', '/api/endpoints/{id}', 'vector_endpoint_delete', 'nothing', 'write', 'changes',
     'Delete an endpoint, and cancel what waits for it'),
    ('POST', '/api/endpoints/{id}/pause', 'vector_endpoint_pause', 'endpoint', 'write', 'changes', 'Hold deliveries'),
    ('POST', '/api/endpoints/{id}/resume', 'vector_endpoint_resume', 'endpoint', 'write', 'changes', 'End a pause'),
    ('POST', '/api/endpoints/{id}/enable', 'vector_endpoint_enable', 'endpoint', 'write', 'changes',
     'Let a disabled endpoint receive again'),
    ('GET', '/api/endpoints/{id}/secret', 'vector_endpoint_secret', 'secret', 'write', 'changes',
     'The secret that verifies requests'),
    ('POST', '/api/endpoints/{id}/secret/rotate', 'vector_endpoint_rotate_secret', 'secret', 'write', 'changes',
     'Make a new secret; the old one signs too for the grace period'),
    ('PUT', '/api/endpoints/{id}/headers', 'vector_endpoint_set_header', 'endpoint', 'write', 'changes',
     'Set one header; a null value removes it'),
    ('PUT', '/api/endpoints/{id}/format', 'vector_endpoint_set_format', 'endpoint', 'write', 'changes',
     'Set the format of the body'),
    ('PUT', '/api/endpoints/{id}/signature', 'vector_endpoint_set_signature', 'endpoint', 'write', 'changes',
     'Also sign in another service''s way'),
    ('PUT', '/api/endpoints/{id}/oauth2', 'vector_endpoint_set_oauth2', 'endpoint', 'write', 'changes',
     'Send a token from the client-credentials grant'),
    ('PUT', '/api/endpoints/{id}/tls', 'vector_endpoint_set_tls', 'endpoint', 'write', 'changes',
     'Set a client certificate, or an authority to trust'),

    ('POST', '/api/endpoints/{id}/poll', 'portal_poll', 'data', 'secret', NULL,
     'Acknowledge deliveries, and fetch more; the bearer token is the endpoint''s own secret'),
    ('POST', '/api/endpoints/{id}/test', 'vector_send_test', 'message_id', 'write', 'tests', 'Send webhook.test'),
    ('POST', '/api/endpoints/{id}/example', 'vector_send_example', 'message_id', 'write', 'tests',
     'Send an event type''s example'),
    ('POST', '/api/endpoints/{id}/catch-up', 'portal_catch_up', 'endpoint', 'write', 'replays',
     'The server is fixed: enable the endpoint, and send all that it missed or that waits for a retry'),
    ('POST', '/api/endpoints/{id}/retry-now', 'vector_endpoint_retry_now', 'retried', 'write', 'replays',
     'Send all that waits for a retry'),
    ('POST', '/api/endpoints/{id}/recover', 'portal_recover', NULL, 'write', 'replays',
     'Send failed deliveries again, up to 10,000 at a time'),
    ('POST', '/api/endpoints/{id}/replay', 'portal_replay', NULL, 'write', 'replays',
     'Send the messages that the endpoint never had'),

    ('GET', '/api/messages', 'portal_messages', NULL, 'read', NULL,
     'The log, newest first; with a filter, a page may be short or empty and still have a next one'),
    ('GET', '/api/messages/{id}', 'portal_message', NULL, 'read', NULL, 'One message, its deliveries and attempts'),
    ('GET', '/api/messages/{id}/payload', 'portal_payload', 'raw', 'read', NULL, 'A payload exactly as it was given'),
    ('GET', '/api/messages/{id}/passed-over', 'portal_passed_over', NULL, 'read', NULL,
     'The endpoints that did not get a message, and why'),
    ('POST', '/api/preview', 'portal_preview', NULL, 'read', NULL,
     'Which of the latest messages would pass a filter, and the bodies that a format and a template would make'),
    ('POST', '/api/deliveries/{id}/retry', 'vector_retry', 'retried', 'write', 'retries', 'Send one delivery now'),

    ('GET', '/api/overview', 'portal_overview', NULL, 'all read', NULL, 'Totals over all tenants'),
    ('GET', '/api/tenants', 'portal_tenants', NULL, 'all read', NULL,
     'Tenants over the last 24 hours; first those with most that is missed or waiting'),
    ('GET', '/api/usage', 'portal_busiest', NULL, 'all read', NULL, 'Tenants by their messages over some days'),
    ('PATCH', '/api/tenant', 'vector_tenant_update', 'nothing', 'all write', NULL,
     'Limit or name a tenant; null takes a setting off'),
    ('POST', '/api/pause', 'vector_tenant_pause', 'nothing', 'all write', NULL, 'Hold all deliveries of a tenant'),
    ('POST', '/api/resume', 'vector_tenant_resume', 'nothing', 'all write', NULL, 'End the pause of a tenant'),
    ('GET', '/api/backlog', 'portal_backlog', NULL, 'all read', NULL, 'Pending deliveries by endpoint, largest first'),
    ('GET', '/api/circuits', 'portal_circuits', NULL, 'all read', NULL, 'Circuits that are not closed'),
    ('GET', '/api/dead-letters', 'portal_dead_letters', NULL, 'all read', NULL, 'Deliveries that gave up'),
    ('POST', '/api/recover', 'portal_recover_all', NULL, 'all write', NULL, 'Send dead letters again'),
    ('POST', '/api/retract', 'portal_retract', NULL, 'all write', NULL, 'Take back a message, or those of a window'),
    ('GET', '/api/tokens', 'portal_token_list', NULL, 'all read', NULL, 'The tokens that have not expired'),
    ('POST', '/api/revoke', 'portal_revoke', 'revoked', 'all write', NULL,
     'End a token, or those of an actor or a tenant'),
    ('GET', '/api/workers', 'portal_workers', NULL, 'all read', NULL, 'The background workers'),
    ('GET', '/api/doctor', 'vector_doctor', NULL, 'all read', NULL, 'All that can stop webhooks from going out'),
    ('GET', '/api/audit', 'portal_audit', NULL, 'all read', NULL, 'The audit trail, newest first');
END;

CREATE FUNCTION vector_internal.handler_of(route vector_internal.portal_route) RETURNS regproc LANGUAGE sql STABLE
    RETURN ('vector_internal.' || (route).handler)::regproc;

CREATE FUNCTION vector_internal.success_status(route vector_internal.portal_route) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN CASE (route).answer WHEN 'created' THEN 201 WHEN 'nothing' THEN 204 ELSE 200 END;

-- Who supplies each argument: the path, the token, or the client in a field.
CREATE FUNCTION vector_internal.route_arguments(route vector_internal.portal_route)
    RETURNS TABLE (name text, type regtype, required boolean, source text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT p.proargnames[n] COLLATE "default", p.proargtypes[n - 1]::regtype, n <= p.pronargs - p.pronargdefaults,
           CASE WHEN n = 1 AND route.path LIKE '%{id}%' THEN 'path'
                WHEN p.proargnames[n] IN ('tenant', 'token') THEN 'token' ELSE 'field' END
    FROM pg_proc p, generate_series(1, p.pronargs) n WHERE p.oid = vector_internal.handler_of(route);
END $$;

CREATE FUNCTION vector_internal.find_route(method text, path text) RETURNS vector_internal.portal_route
    LANGUAGE plpgsql AS $$
DECLARE
    routes constant vector_internal.portal_route[] := ARRAY(
        SELECT r FROM vector_internal.portal_routes() r
        WHERE r.path = regexp_replace(find_route.path, '^(/api/[^/]+/)[^/]+', '\1{id}'));
    allowed constant text := (SELECT string_agg(r.method, ', ') FROM unnest(routes) r);
    route constant vector_internal.portal_route := (SELECT r FROM unnest(routes) r WHERE r.method = find_route.method);
BEGIN
    IF allowed IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such route', 'See /api/openapi.json.');
    ELSIF route.path IS NULL THEN
        PERFORM vector_internal.portal_refuse(405, 'this route does not take that method', format('Use %s.', allowed),
                                              headers => jsonb_build_object('Allow', allowed));
    END IF;
    RETURN route;
END $$;

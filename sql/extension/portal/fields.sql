-- What a customer may pass to each route's handler.  An argument that is not listed here is for operators only.

-- resets has what "reset" may name besides the fields.  Taking a limit off would raise it, so that is listed too.
CREATE VIEW vector_internal.customer_fields (handler, fields, resets) AS VALUES
    ('portal_chart', '{endpoint_id,days}'::text[], NULL::text[]),
    ('portal_event_types', '{before}', NULL),
    ('portal_endpoints', '{before,max_rows}', NULL),
    ('vector_endpoint_create',
     '{url,event_types,description,headers,secret,signing,envelope,header_prefix,filter,labels}', NULL),
    ('vector_endpoint_update', '{url,event_types,description,headers,envelope,header_prefix,filter,labels,reset}',
     '{credentials,signature,format,oauth2,tls}'),
    ('vector_endpoint_pause', '{until}', NULL),
    ('vector_endpoint_rotate_secret', '{grace,secret}', NULL),
    ('vector_endpoint_set_header', '{name,value}', NULL),
    ('vector_endpoint_set_format', '{format,template,content_type,user_agent,type_header,reset}', NULL),
    ('vector_endpoint_set_signature', '{scheme,secret,header,options,reset}', NULL),
    ('vector_endpoint_set_oauth2',
     '{token_url,client_id,client_secret,scope,audience,send_as,params,header,reset}', NULL),
    ('vector_endpoint_set_tls', '{certificate,key,ca,reset}', NULL),
    ('portal_poll', '{max_rows,lease,ack,failed}', NULL),
    ('vector_send_example', '{event_type}', NULL),
    ('portal_preview', '{endpoint_id,filter,format,template,message_id,event_type}', NULL),
    ('portal_passed_over', '{before,max_rows}', NULL),
    ('portal_recover', '{since,until,statuses,dry_run}', NULL),
    ('portal_replay', '{since,until,dry_run}', NULL),
    ('portal_messages', '{before,max_rows,since,until,event_type,status,endpoint_id,search,labels}', NULL);

-- A route's arguments, without the fields that are not this client's to pass.
CREATE FUNCTION vector_internal.offered_arguments(route vector_internal.portal_route, is_operator boolean)
    RETURNS TABLE (name text, type regtype, required boolean, source text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.* FROM vector_internal.route_arguments(route) a
    WHERE is_operator OR a.source = 'path'
       OR a.name IN (SELECT unnest(c.fields) FROM vector_internal.customer_fields c WHERE c.handler = (route).handler);
END;

CREATE FUNCTION vector_internal.refuse_operator_fields(route vector_internal.portal_route, given jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    allowed constant text[] := (SELECT c.fields || c.resets FROM vector_internal.customer_fields c
                                WHERE c.handler = route.handler);
    resets constant text[] := ARRAY(
        SELECT lower(vector_internal.trim_pasted(option #>> '{}') COLLATE "C")
        FROM jsonb_path_query(given, '$.reset[*]') option);
BEGIN
    PERFORM vector_internal.portal_refuse(403, format('%s is not yours to change', field),
                                          'Leave it out, or ask for it to be changed.', field)
    FROM (SELECT a.name FROM vector_internal.route_arguments(route) a WHERE a.source = 'field' AND given ? a.name
          UNION
          SELECT vector_internal.one_line(option, 100) FROM unnest(resets) option) named (field)
    WHERE field <> ALL (coalesce(allowed, '{}'));
END $$;

-- An error names what it is about as its column.  Where that is a part of a field, or a check serves several, these
-- are the fields that can hold it.
CREATE VIEW vector_internal.field_parts (parts, fields) AS VALUES
    ('{url}'::text[], '{token_url}'::text[]),
    ('{event_type,an event type,the number of event types}', '{event_types}'),
    ('{status}', '{statuses}'),
    ('{option to reset}', '{reset}'),
    ('{retry wait,a retry wait,the number of retries}', '{retry_schedule}'),
    ('{header name}', '{headers,name,type_header,header,options,header_prefix,token_url}'),
    ('{header value,headers}', '{headers,value}'),
    ('{option,signs,value,hash,encoding,timestamp_header,timestamp_format,id_header}', '{options}');

-- Which of the given fields an error is about.  If it names nothing, a request's only field is to blame.
CREATE FUNCTION vector_internal.blamed_field(error_column text, fields text[], given text[]) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(
        (SELECT field FROM unnest(fields) field WHERE field = error_column),
        (SELECT f.field FROM vector_internal.field_parts p, unnest(p.fields) WITH ORDINALITY f (field, n)
         WHERE error_column = ANY (p.parts) AND f.field = ANY (given) ORDER BY f.n LIMIT 1),
        CASE WHEN cardinality(given) = 1 THEN given[1] END);

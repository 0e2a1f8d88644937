-- A tenant's notifiers, and the alerts about it that others' notifiers were given.

-- A notifier's endpoint has no tenant, and neither has a test alert, so the log's erasure would miss both.
CREATE FUNCTION vector_internal.erase_notifier(notifier_id uuid) RETURNS void
    LANGUAGE plpgsql @by_index@ SET enable_hashjoin = off SET enable_mergejoin = off AS $$
#variable_conflict use_variable
BEGIN
    -- What has the tenant is left to the mail and the log, which count it.
    UPDATE vector_internal.mail m SET notifier_id = NULL WHERE m.notifier_id = notifier_id AND m.tenant IS NOT NULL;
    DELETE FROM vector_internal.tasks t
    WHERE t.subject = ANY (notifier_id || ARRAY(SELECT m.id FROM vector_internal.mail m
                                                WHERE m.notifier_id = notifier_id AND m.status = 'pending'));
    PERFORM vector_internal.delete_notifier(notifier_id);
    DELETE FROM vector_internal.endpoints e WHERE e.id = notifier_id;
    WITH gone AS (
        DELETE FROM vector_internal.history h
        WHERE h.endpoint_id = notifier_id AND h.kind = vector_internal.kind('alert') AND h.tenant IS NULL
        RETURNING h.message_id
    )
    DELETE FROM vector_internal.messages m WHERE m.id IN (SELECT g.message_id FROM gone g) AND m.tenant IS NULL;
    DELETE FROM vector_internal.outages o WHERE o.endpoint_id = notifier_id;
    PERFORM vector_internal.forget_endpoint(notifier_id);
END $$;

-- An alert's message or mail has the tenant that it is about, and goes with the log or the mail.
CREATE FUNCTION vector_internal.erase_alerts(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    -- Events go first, so that none of them becomes an alert afterwards.
    counts constant jsonb := jsonb_build_object(
        'tasks', vector_internal.erase_tasks_about('events', tenant, dry_run)
                 + vector_internal.erase_rows('tasks', tenant, dry_run,
                                              vector_internal.refers_to('subject', 'notifiers', 'tenant IS NULL')
                                              || ' AND data #>> ''{alert,tenant}'' = $1'),
        'pending_deliveries', vector_internal.erase_rows('queue', tenant, dry_run, vector_internal.refers_to(
            'message_id', 'messages', 'tenant = $1 AND kind = vector_internal.kind(''alert'')')),
        'notifiers', vector_internal.erase_rows('notifiers', tenant, dry_run => true));
BEGIN
    PERFORM vector_internal.erase_rows('alert_throttles', tenant, dry_run);
    PERFORM vector_internal.erase_notifier(n.id) FROM vector_internal.notifiers n
    WHERE n.tenant = erase_alerts.tenant AND NOT dry_run;
    RETURN counts;
END $$;
CALL vector_setup.register('erase', 'erase_alerts');

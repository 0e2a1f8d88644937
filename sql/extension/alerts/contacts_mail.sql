-- The mail that a tenant's contacts get.  Its reader is a customer: of an error it gives only the cause.

CREATE FUNCTION vector_internal.count_webhooks(number bigint, at_most bigint) RETURNS text LANGUAGE sql STABLE
    RETURN concat(CASE WHEN number > at_most THEN 'more than ' END,
                  vector_internal.format_count(least(number, at_most)), ' webhook', CASE WHEN number <> 1 THEN 's' END);

-- How an endpoint stands, what it lacks, and what its owner can do.
CREATE FUNCTION vector_internal.news_sentences(news vector_internal.contact_news, zone text) RETURNS text
    LANGUAGE plpgsql STABLE @by_index@ SET enable_bitmapscan = off AS $$
DECLARE
    at_most constant int := 1000000;
    missed constant bigint := (vector_internal.count_missed(news.endpoint_id, at_most + 1)).missed;
    waiting constant bigint := (
        SELECT count(*) FROM (SELECT FROM vector_internal.queue q
                              WHERE q.endpoint_id = news.endpoint_id AND (q.attempts > 0 OR q.due_at <= now()
                                                                          OR q.parked_due_at IS NOT NULL)
                              LIMIT at_most + 1) pending);
    since constant text := to_char(news.since AT TIME ZONE zone, 'Mon FMDD, HH24:MI ') || zone;
    cause constant text := CASE news.cause WHEN 'proxy failed' THEN 'could not connect'
                                           ELSE vector_internal.one_line(news.cause, 100) END;
BEGIN
    RETURN concat_ws(' ',
        CASE news.state WHEN 'failing' THEN format('It has been failing since %s.', since)
                        WHEN 'disabled' THEN format('It was disabled on %s, and gets nothing now.', since)
                        ELSE 'It works again.' END,
        CASE WHEN news.state <> 'working' THEN 'The last error was: ' || cause || '.' END,
        CASE WHEN missed > 0 THEN format('It has missed %s.', vector_internal.count_webhooks(missed, at_most))
             WHEN news.state = 'working' THEN 'It has missed nothing.' END,
        CASE WHEN waiting > 0
             THEN format('It still has %s to come.', vector_internal.count_webhooks(waiting, at_most)) END,
        CASE WHEN news.state <> 'working'
             THEN 'Once your server is fixed, one press on its page sends all that it lacks.'
             WHEN missed > 0 THEN 'One press on its page sends what it missed.' END);
END $$;

-- The subject tells of the worst state.  The ten worst endpoints are described.
CREATE FUNCTION vector_internal.contacts_mail(notifier vector_internal.notifiers, tenant text,
                                              news vector_internal.contact_news[],
                                              OUT subject text, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    ranks constant text[] := '{disabled,failing,working}'::text[];
    settings constant vector_internal.tenants := (SELECT t FROM vector_internal.tenants t WHERE t.tenant = tenant);
    account constant text := 'Account: ' || vector_internal.one_line(coalesce(settings.name, tenant), 100);
    more constant text := CASE WHEN cardinality(news) > 10 THEN format('And %s more.', cardinality(news) - 10) END;
    link constant text := vector_internal.dashboard_link(notifier.dashboard_url, tenant,
                                                         CASE cardinality(news) WHEN 1 THEN (news[1]).endpoint_id END);
    title text;
BEGIN
    SELECT CASE count(*) WHEN 1 THEN 'Your webhook endpoint ' ELSE count(*) || ' of your webhook endpoints ' END
           || CASE n.state WHEN 'disabled' THEN CASE count(*) WHEN 1 THEN 'was' ELSE 'were' END || ' disabled'
                           WHEN 'failing' THEN CASE count(*) WHEN 1 THEN 'is' ELSE 'are' END || ' failing'
                           ELSE CASE count(*) WHEN 1 THEN 'works' ELSE 'work' END || ' again' END
    INTO title FROM unnest(news) n GROUP BY n.state ORDER BY array_position(ranks, n.state) LIMIT 1;

    SELECT string_agg(concat_ws(E'\n', url, sentences, page), E'\n\n' ORDER BY place),
           string_agg(format('<p style="margin:0 0 16px"><b>%s</b><br>%s</p>',
                             coalesce('<a href="' || vector_internal.escape_html(page) || '">'
                                      || vector_internal.escape_html(url) || '</a>', vector_internal.escape_html(url)),
                             vector_internal.escape_html(sentences)), E'\n' ORDER BY place),
           CASE cardinality(news) WHEN 1 THEN min(url) END
    INTO text, html, subject
    FROM (SELECT n.place, vector_internal.news_sentences(
                     n.item, coalesce(vector_internal.usable_time_zone(settings.time_zone), 'UTC')) AS sentences,
                 (SELECT vector_internal.one_line(vector_internal.without_query(e.shown_url), 100)
                  FROM vector_internal.endpoints e WHERE e.id = (n.item).endpoint_id) AS url,
                 vector_internal.dashboard_link(notifier.dashboard_url, tenant, (n.item).endpoint_id) AS page
          FROM (SELECT i AS item, row_number() OVER (ORDER BY array_position(ranks, i.state), i.since) AS place
                FROM unnest(news) i ORDER BY place LIMIT 10) n
          OFFSET 0) described;

    subject := concat_ws(' ', vector_internal.one_line(notifier.subject_prefix, 100), concat_ws(': ', title, subject));
    text := concat_ws(E'\n\n', title || E'\n' || account, text, more || coalesce(E'\n' || link, '')) || E'\n';
    html := vector_internal.html_page(title, account, title,
                                      concat(html, '<p style="margin:0">' || more || '</p>'), link);
END $$;

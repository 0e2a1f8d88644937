-- A report as mail.  Each part comes as text and as HTML, from the same figures.
--
-- The caller may have edited the report, so numbers are cast and all else is escaped.

CREATE FUNCTION vector_internal.report_heading(title text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN '<h2 style="margin:28px 0 10px;font-size:16px">' || vector_internal.escape_html(title) || E'</h2>\n';
CALL vector_setup.allow('any reader', 'report_heading');

-- How a figure moved: by percent, or for a rate by points.  direction is 1, -1, or 0 for no change to speak of.
CREATE FUNCTION vector_internal.report_change(value numeric, before numeric, is_rate boolean,
                                              OUT direction int, OUT amount text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    change constant numeric := CASE WHEN is_rate THEN trunc(100 * value, 1) - trunc(100 * before, 1)
                                    ELSE round(100 * (value - before) / nullif(before, 0)) END;
BEGIN
    direction := sign(coalesce(change, value - before));
    amount := CASE WHEN is_rate THEN trim_scale(abs(change)) || ' pts'
                   ELSE coalesce(vector_internal.format_count(abs(change)) || '%', '') END;
END $$;
CALL vector_setup.allow('any reader', 'report_change');

CREATE FUNCTION vector_internal.report_figure(value numeric, unit text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE unit WHEN 'rate' THEN vector_internal.format_percent(value)
                     WHEN 'ms' THEN vector_internal.format_duration(value)
                     ELSE vector_internal.format_count(value) END;
CALL vector_setup.allow('any reader', 'report_figure');

CREATE FUNCTION vector_internal.report_figures(report jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The key, its label, its unit, and whether a rise is good (1) or bad (-1).
    figures constant text[] := '{{deliveries, Deliveries, count, 0}, {success_rate, Success rate, rate, 1},
                                 {attempts, Attempts, count, 0}, {failed_attempts, Failed attempts, count, -1},
                                 {p50_ms, Median response, ms, -1}, {p95_ms, 95th percentile, ms, -1}}'::text[];
    figure text[];
    value numeric;
    before numeric;
    change record;
    shown text;
    was text;
    starts_row boolean := true;
BEGIN
    text := '';
    html := '<table role="presentation" width="100%" cellpadding="0" cellspacing="0" style="table-layout:fixed">';
    FOREACH figure SLICE 1 IN ARRAY figures LOOP
        value := (report -> 'current' ->> figure[1])::numeric;
        before := (report -> 'previous' ->> figure[1])::numeric;
        change := vector_internal.report_change(value, before, figure[3] = 'rate');
        shown := vector_internal.report_figure(value, figure[3]);
        was := vector_internal.report_figure(before, figure[3]);
        was := CASE WHEN was IS NULL THEN 'none before' WHEN was = shown THEN 'unchanged'
                    WHEN change.direction <> 0 THEN 'from ' || was ELSE 'was ' || was END;
        IF was = 'unchanged' THEN
            change.direction := 0;
        END IF;

        text := text || format(E'%-16s %10s  (%s)\n', figure[2], coalesce(shown, '-'), concat_ws(' ',
            rtrim(CASE change.direction WHEN 1 THEN 'up ' WHEN -1 THEN 'down ' END || change.amount), was));
        html := html || format(
            '%s<td valign="top" style="padding:12px 8px 12px 0;border-top:1px solid #e5e7eb">'
            '<div style="font-size:13px;color:#6b7280">%s</div><div style="font-size:24px;font-weight:600">%s</div>'
            '<div style="font-size:12px;color:#6b7280"><b style="color:%s">%s</b> %s</div></td>%s',
            CASE WHEN starts_row THEN '<tr>' END, figure[2], coalesce(shown, '&ndash;'),
            CASE change.direction * figure[4]::int WHEN 1 THEN '#15803d' WHEN -1 THEN '#b91c1c' ELSE '#4b5563' END,
            CASE change.direction WHEN 1 THEN '&#9650;&nbsp;' WHEN -1 THEN '&#9660;&nbsp;' END || change.amount, was,
            CASE WHEN NOT starts_row THEN E'</tr>\n' END);
        starts_row := NOT starts_row;
    END LOOP;
    html := html || E'</table>\n';
END $$;
CALL vector_setup.allow('any reader', 'report_figures');

CREATE FUNCTION vector_internal.report_bar(height numeric, color text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN height > 0 THEN
        format('<tr><td height="%s" bgcolor="%s" style="font-size:0;line-height:0">&nbsp;</td></tr>',
               ceil(height), color)
    END;
CALL vector_setup.allow('any reader', 'report_bar');

-- Stacked columns.  Past 31 days a column stands for several, and past 8 columns only some have labels.
CREATE FUNCTION vector_internal.report_chart(daily jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    days_per_bar constant int := greatest(1, ceil(jsonb_array_length(daily) / 31.0));
    bars constant int := ceil(jsonb_array_length(daily)::numeric / days_per_bar);
    bars_per_label constant int := CASE WHEN bars <= 8 THEN 1 ELSE ceil(bars / 5.0) END;
    heading constant text := CASE days_per_bar WHEN 1 THEN 'Attempts by day'
                                               ELSE format('Attempts in each %s days', days_per_bar) END;
BEGIN
    SELECT heading || E'\n' || string_agg(
               format(E'  %-10s  %-20s %9s%s\n', to_char(day, 'Dy Mon FMDD'),
                      repeat('#', ceil(20 * attempts / most)::int),
                      vector_internal.format_count(attempts),
                      ', ' || vector_internal.format_count(nullif(failed, 0)) || ' failed'), '' ORDER BY n),
           vector_internal.report_heading(heading)
           || '<table role="presentation" width="100%" cellpadding="0" cellspacing="0" '
           || 'style="table-layout:fixed;font-size:11px;color:#6b7280"><tr>'
           || string_agg(format(
               E'<td valign="bottom" align="center" style="padding:0 %spx;border-bottom:1px solid #d1d5db">%s'
               '<table role="presentation" width="100%%" cellpadding="0" cellspacing="0">%s%s</table></td>\n',
               CASE bars_per_label WHEN 1 THEN 3 ELSE 1 END,
               CASE WHEN bars_per_label > 1 THEN NULL
                    WHEN attempts >= 999500 THEN trim_scale(round(attempts / 1000000, 1)) || 'M'
                    WHEN attempts >= 10000 THEN round(attempts / 1000) || 'k'
                    ELSE vector_internal.format_count(attempts) END,
               vector_internal.report_bar(110 * failed / most, '#dc2626'),
               vector_internal.report_bar(110 * (attempts - failed) / most, '#60a5fa')), '' ORDER BY n)
           || '</tr><tr>'
           || string_agg(CASE WHEN bars_per_label = 1
                              THEN format('<td align="center" style="padding-top:4px">%s<br>%s</td>',
                                          to_char(day, 'Dy'), to_char(day, 'FMDD'))
                              WHEN n % bars_per_label = 0
                              THEN format('<td colspan="%s" style="padding-top:4px;white-space:nowrap">%s</td>',
                                          least(bars_per_label, bars - n), to_char(day, 'Mon FMDD')) END, '' ORDER BY n)
           || '</tr></table><p style="margin:8px 0 0;font-size:12px;color:#6b7280">'
           || '<span style="color:#60a5fa">&#9632;</span> Succeeded &nbsp; '
           || E'<span style="color:#dc2626">&#9632;</span> Failed</p>\n'
    INTO text, html
    FROM (SELECT *, max(attempts) OVER () AS most
          FROM (SELECT (i - 1) / days_per_bar AS n, min((d ->> 'date')::date) AS day,
                       sum((d ->> 'attempts')::numeric) AS attempts, sum((d ->> 'failed_attempts')::numeric) AS failed
                FROM jsonb_array_elements(daily) WITH ORDINALITY e (d, i) GROUP BY 1) sums) b
    WHERE most > 0;
END $$;
CALL vector_setup.allow('any reader', 'report_chart');

CREATE FUNCTION vector_internal.report_attention(endpoints jsonb, total int, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    more constant text := CASE WHEN total > jsonb_array_length(endpoints)
                               THEN format('and %s more', total - jsonb_array_length(endpoints)) END;
BEGIN
    SELECT E'Endpoints that need attention\n'
           || string_agg(concat('  ', url, E'\n    ', status, ': ', summary, E'\n',
                                '    Last error: ' || error || E'\n'),
                         '' ORDER BY i) || coalesce('  ' || more || E'\n', ''),
           vector_internal.report_heading('Endpoints that need attention') || string_agg(format(
               '<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" '
               'style="table-layout:fixed;margin-bottom:8px"><tr>'
               '<td bgcolor="#f9fafb" style="padding:10px 12px;border-left:3px solid %1$s;'
               'font-size:13px;color:#4b5563">'
               '<div style="font-weight:600;color:#111827">%2$s</div>'
               '<div><b style="color:%1$s">%3$s</b> &middot; %4$s</div>%5$s</td></tr></table>',
               CASE status WHEN 'Degraded' THEN '#b45309' ELSE '#b91c1c' END, vector_internal.escape_html(url),
               vector_internal.escape_html(status), vector_internal.escape_html(summary),
               '<div>Last error: ' || vector_internal.escape_html(error) || '</div>'), E'\n' ORDER BY i)
           || coalesce('<p style="margin:0;color:#6b7280">' || more || '</p>', '')
    INTO text, html
    FROM (SELECT i, vector_internal.one_line(e ->> 'url', 200) AS url,
                 vector_internal.one_line(e ->> 'last_error', 300) AS error,
                 initcap(vector_internal.one_line(e ->> 'status', 20) COLLATE "C") AS status,
                 coalesce(vector_internal.format_count(nullif((e ->> 'missed')::numeric, 0)) || ' missed, ', '') ||
                 CASE WHEN (e ->> 'attempts')::numeric = 0 THEN 'no attempts in this period'
                      ELSE format('%s of %s attempts failed',
                                  vector_internal.format_count((e ->> 'failed_attempts')::numeric),
                                  vector_internal.format_count((e ->> 'attempts')::numeric)) END AS summary
          FROM jsonb_array_elements(endpoints) WITH ORDINALITY a (e, i)) listed;
END $$;
CALL vector_setup.allow('any reader', 'report_attention');

CREATE FUNCTION vector_internal.report_errors(errors jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT E'Most frequent errors\n' || string_agg(format(E'  %9s  %s\n', times, error), '' ORDER BY i),
           vector_internal.report_heading('Most frequent errors')
           || '<table width="100%" cellpadding="0" cellspacing="0" style="table-layout:fixed;font-size:14px">'
           || string_agg(format('<tr><td style="padding:7px 0;border-top:1px solid #e5e7eb">%s</td>'
                                '<td width="90" align="right" style="border-top:1px solid #e5e7eb">%s</td></tr>',
                                vector_internal.escape_html(error), times), E'\n' ORDER BY i) || E'</table>\n'
    INTO text, html
    FROM (SELECT i, vector_internal.one_line(e ->> 'error', 200) AS error,
                 vector_internal.format_count((e ->> 'count')::numeric) AS times
          FROM jsonb_array_elements(errors) WITH ORDINALITY a (e, i)) listed;
END $$;
CALL vector_setup.allow('any reader', 'report_errors');

-- The report's own days, whatever time zone this session has.
CREATE FUNCTION vector_internal.report_period(first_day date, last_day date)
    RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN first_day = last_day THEN ''
                WHEN extract(year FROM first_day) = extract(year FROM last_day)
                    THEN to_char(first_day, 'Mon FMDD "to" ')
                ELSE to_char(first_day, 'Mon FMDD, YYYY "to" ') END || to_char(last_day, 'Mon FMDD, YYYY');
CALL vector_setup.allow('any reader', 'report_period');

CREATE FUNCTION vector_internal.vector_render_report(
    report jsonb, title text DEFAULT NULL, dashboard_url text DEFAULT NULL,
    OUT subject text, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tenant constant text := vector_internal.one_line(coalesce(report ->> 'name', report ->> 'tenant'), 100);
    link constant text := vector_internal.dashboard_link(vector_internal.clean_dashboard_url(dashboard_url),
                                                         report ->> 'tenant');
    period text;
    troubled int;
    summary text;
    figures record;
    chart record;
    attention record;
    errors record;
BEGIN
    IF NOT vector_internal.require('report', report)
           @> '{"current": {}, "previous": {}, "daily": [], "attention": [], "top_errors": []}' THEN
        PERFORM vector_internal.refuse('report lacks one of current, previous, daily, attention and top_errors',
                                       'Pass the result of vector_tenant_report().');
    END IF;
    title := coalesce(vector_internal.one_line(vector_internal.check_text('title', title, 1000), 120),
                      'Webhook report');
    period := vector_internal.report_period((report #>> '{daily,0,date}')::date, (report #>> '{daily,-1,date}')::date);
    troubled := coalesce((report ->> 'attention_total')::int, jsonb_array_length(report -> 'attention'));
    summary := concat_ws(E'\n',
        coalesce(vector_internal.format_percent((report #>> '{current,success_rate}')::numeric)
                 || ' of attempts succeeded.',
                 'No requests were made in this period.'),
        CASE (report #>> '{current,failed_deliveries}')::bigint
            WHEN 0 THEN NULL
            WHEN 1 THEN '1 delivery could not be completed.'
            ELSE vector_internal.format_count((report #>> '{current,failed_deliveries}')::bigint)
                 || ' deliveries could not be completed.' END,
        CASE troubled WHEN 0 THEN 'No endpoint needs attention.' WHEN 1 THEN '1 endpoint needs attention.'
                      ELSE troubled || ' endpoints need attention.' END);

    figures := vector_internal.report_figures(report);
    chart := vector_internal.report_chart(report -> 'daily');
    attention := vector_internal.report_attention(report -> 'attention', troubled);
    errors := vector_internal.report_errors(report -> 'top_errors');

    subject := concat(title, ' for ' || tenant, ': ' || period);
    period := period || coalesce(' (' || vector_internal.one_line(report ->> 'time_zone', 50) || ')', '')
              || ', against the period before';
    text := concat_ws(E'\n', concat(title, ' for ' || tenant, E'\n' || period, E'\n'), summary || E'\n', figures.text,
                      chart.text, attention.text, errors.text, 'Open dashboard: ' || link || E'\n');
    html := vector_internal.html_page(
        concat(title, ' for ' || tenant), period, summary,
        concat('<p style="margin:0 0 20px;font-size:16px">', replace(summary, E'\n', E'<br>\n'), E'</p>\n',
               figures.html, chart.html, attention.html, errors.html), link);
END $$;
CALL vector_setup.expose('vector_render_report', 'any reader',
    'a result of vector_tenant_report as mail: subject, plain text and HTML');

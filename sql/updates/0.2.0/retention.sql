-- A stored period under an hour now means that it was forced.  Such a job fails until it is given a period anew.
DO $$
BEGIN
    UPDATE vector_internal.schedules SET older_than = NULL WHERE older_than < interval '1 hour';
    IF FOUND THEN
        RAISE WARNING 'the scheduled retention kept less than an hour of the log, and deletes nothing from now on'
            USING HINT = 'Call vector_schedule_maintenance with older_than, and force => true if you mean it.';
    END IF;
END $$;

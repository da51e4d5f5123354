-- These keep the cost of a request from growing with its job.

-- A spec without its lists that have an item for each task. Only a job with such a list has a row. The program adds the
-- rows of earlier jobs in the same transaction, since SQL cannot decode a spec.
CREATE TABLE briefs (
    job  INTEGER PRIMARY KEY REFERENCES jobs,
    spec BLOB NOT NULL
) STRICT;

CREATE INDEX steps_by_name ON jobs (workflow, name) WHERE workflow != '';

-- Each lender's count of the attempts of an array or a workflow. The triggers below keep it.
CREATE TABLE parts (
    job       INTEGER NOT NULL REFERENCES jobs,
    lender    TEXT NOT NULL,
    running   INTEGER NOT NULL,
    succeeded INTEGER NOT NULL,
    failed    INTEGER NOT NULL,
    PRIMARY KEY (job, lender)
) STRICT, WITHOUT ROWID;

-- The jobs in whose parts the attempts of a job count: itself if it has several tasks, and its workflow.
CREATE VIEW wholes (job, whole) AS
    SELECT seq, seq FROM jobs WHERE tasks > 1
    UNION ALL SELECT step.seq, whole.seq FROM jobs AS step CROSS JOIN jobs AS whole ON whole.id = step.workflow
        WHERE step.workflow != '';

INSERT INTO parts (job, lender, running, succeeded, failed)
    SELECT whole, lender, sum(ended_at IS NULL AND NOT task_ended), sum(succeeded), sum(final AND NOT succeeded)
    FROM wholes JOIN attempts USING (job) GROUP BY whole, lender;

CREATE TRIGGER count_attempt AFTER INSERT ON attempts
BEGIN
    INSERT INTO parts (job, lender, running, succeeded, failed)
        SELECT whole, new.lender, new.ended_at IS NULL AND NOT new.task_ended, new.succeeded, new.final AND NOT new.succeeded
        FROM wholes WHERE job = new.job
        ON CONFLICT DO UPDATE SET
            running = running + excluded.running, succeeded = succeeded + excluded.succeeded, failed = failed + excluded.failed;
END;

CREATE TRIGGER recount_attempt AFTER UPDATE ON attempts
    WHEN (new.ended_at IS NULL, new.task_ended, new.final, new.succeeded)
        != (old.ended_at IS NULL, old.task_ended, old.final, old.succeeded)
BEGIN
    UPDATE parts SET
        running = running + (new.ended_at IS NULL AND NOT new.task_ended) - (old.ended_at IS NULL AND NOT old.task_ended),
        succeeded = succeeded + new.succeeded - old.succeeded,
        failed = failed + (new.final AND NOT new.succeeded) - (old.final AND NOT old.succeeded)
    WHERE job IN (SELECT whole FROM wholes WHERE wholes.job = new.job) AND lender = new.lender;
END

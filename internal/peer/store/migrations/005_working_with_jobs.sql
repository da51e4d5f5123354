-- A job's seq is also the number that users know it by. The last one is kept, so that none is used again after its job is removed.
ALTER TABLE starts ADD COLUMN last_number INTEGER NOT NULL DEFAULT 0;
UPDATE starts SET last_number = (SELECT coalesce(max(seq), 0) FROM jobs);

-- fresh lists the tasks that have had no attempt, once some of a job's tasks have been cancelled alone.
ALTER TABLE jobs ADD COLUMN held_by_owner INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN fresh BLOB;

-- terms has what an attempt was given. With salvaged, its task was cancelled and its files are wanted all the same.
ALTER TABLE attempts ADD COLUMN terms BLOB;
ALTER TABLE attempts ADD COLUMN salvaged INTEGER NOT NULL DEFAULT 0;

-- These repeat parts of the outcome, so that a large array can be summed up and sorted without decoding it. Times are
-- milliseconds and sizes are bytes. Failures that are alike have the same number in failure, which the program adds for
-- earlier attempts in the same transaction.
ALTER TABLE attempts ADD COLUMN exit_code INTEGER;
ALTER TABLE attempts ADD COLUMN failure INTEGER;
ALTER TABLE attempts ADD COLUMN passed TEXT;
ALTER TABLE attempts ADD COLUMN ran INTEGER;
ALTER TABLE attempts ADD COLUMN cpu INTEGER;
ALTER TABLE attempts ADD COLUMN peak_memory INTEGER;
ALTER TABLE attempts ADD COLUMN peak_disk INTEGER;
UPDATE attempts SET ran = coalesce(returning_at, ended_at) - running_at, exit_code = iif(succeeded, 0, NULL) WHERE ended_at IS NOT NULL;

CREATE INDEX failures ON attempts (job, failure, task) WHERE failure IS NOT NULL

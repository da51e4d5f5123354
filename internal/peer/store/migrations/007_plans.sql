-- This site's parts of reservations. A row goes when its time has been booked.
CREATE TABLE pledges (
    home      TEXT NOT NULL,
    id        INTEGER NOT NULL,
    begins_at INTEGER NOT NULL,
    record    BLOB NOT NULL,
    PRIMARY KEY (home, id)
) STRICT;

-- The reservations of this site's users. ended_at is NULL while one is open.
CREATE TABLE reservations (
    id        TEXT PRIMARY KEY,
    owner     TEXT NOT NULL,
    begins_at INTEGER NOT NULL,
    ended_at  INTEGER,
    record    BLOB NOT NULL
) STRICT;

-- A bulletin goes to this user, or to the admin if it names none.
ALTER TABLE bulletins ADD COLUMN owner TEXT NOT NULL DEFAULT '';

-- The site for which this one keeps a job, if it does.
ALTER TABLE jobs ADD COLUMN kept_for TEXT NOT NULL DEFAULT '';
CREATE INDEX kept_jobs ON jobs (owner, kept_for) WHERE kept_for != '';

-- The outputs that wait to be fetched, and their size. Only a kept job has them.
ALTER TABLE unfetched ADD COLUMN outputs TEXT;
ALTER TABLE unfetched ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unfetched_outputs ON unfetched (outputs) WHERE outputs IS NOT NULL;

-- The jobs that other sites keep for this one's users. A row is stored before its job is sent. seq is from the numbers of
-- this site's own jobs, and only orders the lists. seen is the JSON of what the keeper last said of the job, and is NULL until
-- the keeper is known to have it. collected says that the job has ended, and that its results have been written.
CREATE TABLE sent_jobs (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    owner        TEXT NOT NULL,
    keeper       TEXT NOT NULL,
    workflow     TEXT NOT NULL,
    submitted_at INTEGER NOT NULL,
    spec         BLOB NOT NULL,
    seen         TEXT,
    warning      TEXT NOT NULL DEFAULT '',
    collected    INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX uncollected_jobs ON sent_jobs (seq) WHERE NOT collected;

-- The attempts of those jobs whose results have been written.
CREATE TABLE collected_results (
    job    INTEGER NOT NULL,
    task   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (job, task, number)
) STRICT, WITHOUT ROWID

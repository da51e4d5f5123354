-- Times are Unix milliseconds on this site's clock. They are shown to people and decide nothing.

-- The spec is kept apart, so that updating a tally never rewrites a large row.
CREATE TABLE jobs (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    owner        TEXT NOT NULL,
    name         TEXT NOT NULL,
    tasks        INTEGER NOT NULL,
    submitted_at INTEGER NOT NULL,
    ended_at     INTEGER,
    state        TEXT NOT NULL DEFAULT 'waiting',
    held         INTEGER NOT NULL DEFAULT 0,
    unfetched    INTEGER NOT NULL DEFAULT 0,
    bound        INTEGER NOT NULL DEFAULT 0,
    running      INTEGER NOT NULL DEFAULT 0,
    succeeded    INTEGER NOT NULL DEFAULT 0,
    failed       INTEGER NOT NULL DEFAULT 0,
    site         TEXT NOT NULL DEFAULT '',
    avoided      TEXT NOT NULL DEFAULT '',
    exit_code    INTEGER,
    reason       TEXT NOT NULL DEFAULT '',
    warning      TEXT NOT NULL DEFAULT '',
    -- A workflow's tasks are its steps, which are jobs that name it.
    is_workflow  INTEGER NOT NULL,
    workflow     TEXT NOT NULL,
    cancelled    INTEGER NOT NULL DEFAULT 0,
    blame        TEXT NOT NULL DEFAULT '',
    -- With notify, a message is due for each end that has not been announced.
    notify       INTEGER NOT NULL,
    announced    INTEGER
) STRICT;
CREATE INDEX steps ON jobs (workflow, seq) WHERE workflow != '';
CREATE INDEX jobs_by_blame ON jobs (blame) WHERE blame != '';
CREATE INDEX unannounced_jobs ON jobs (seq) WHERE notify AND announced IS NOT ended_at;
CREATE INDEX jobs_by_owner ON jobs (owner, seq);
CREATE INDEX jobs_by_state ON jobs (state, seq);
CREATE INDEX jobs_by_end ON jobs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX unfetched_jobs ON jobs (owner, ended_at) WHERE unfetched;

CREATE TABLE specs (
    job   INTEGER PRIMARY KEY REFERENCES jobs,
    shape BLOB NOT NULL,
    spec  BLOB NOT NULL
) STRICT;

CREATE TABLE attempts (
    job          INTEGER NOT NULL REFERENCES jobs,
    task         INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    token        INTEGER NOT NULL,
    lender       TEXT NOT NULL,
    offer        INTEGER NOT NULL,
    phase        INTEGER NOT NULL,
    lost         INTEGER NOT NULL,
    final        INTEGER NOT NULL,
    task_ended   INTEGER NOT NULL,
    retried      INTEGER NOT NULL,
    past         INTEGER NOT NULL,
    undelivered  INTEGER NOT NULL,
    settled      INTEGER NOT NULL,
    succeeded    INTEGER NOT NULL,
    bound_at     INTEGER NOT NULL,
    staging_at   INTEGER,
    running_at   INTEGER,
    returning_at INTEGER,
    ended_at     INTEGER,
    outcome      BLOB,
    PRIMARY KEY (job, task, number)
) STRICT;
CREATE INDEX unsettled_attempts ON attempts (job, lender) WHERE settled = 0;

-- The files that this site's jobs name or have produced. The role is one of:
--   input    which the owner may read
--   away     an input whose CID the owner may merely know
--   log, outputs
--   left     outputs that the lender keeps
CREATE TABLE job_files (
    cid    TEXT NOT NULL,
    job    INTEGER NOT NULL REFERENCES jobs,
    role   TEXT NOT NULL,
    lender TEXT NOT NULL, -- of outputs that were left
    size   INTEGER NOT NULL,
    PRIMARY KEY (cid, job, role, lender)
) STRICT, WITHOUT ROWID;
CREATE INDEX files_by_job ON job_files (job);
CREATE INDEX left_files ON job_files (job) WHERE role = 'left';

-- What users keep here. The name may be empty.
CREATE TABLE pins (
    cid     TEXT NOT NULL,
    owner   TEXT NOT NULL,
    name    TEXT NOT NULL,
    size    INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    PRIMARY KEY (cid, owner, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX pins_by_owner ON pins (owner, name);

-- Who else may read a pinned file: a site's ID or '*', and one of its users or '' for all.
CREATE TABLE shares (
    cid   TEXT NOT NULL,
    owner TEXT NOT NULL,
    site  TEXT NOT NULL,
    user  TEXT NOT NULL,
    PRIMARY KEY (cid, owner, site, user)
) STRICT, WITHOUT ROWID;

-- The homes for whose jobs a copy is here, and which may therefore have it and pass it on. With
-- left_at it is a task's outputs, which are kept for that home.
CREATE TABLE titles (
    cid     TEXT NOT NULL,
    home    TEXT NOT NULL,
    left_at INTEGER,
    PRIMARY KEY (cid, home)
) STRICT, WITHOUT ROWID;

-- Jobs whose outputs are to become another's inputs, until it is gathered.
CREATE TABLE awaits (
    job     INTEGER NOT NULL REFERENCES jobs,
    awaited TEXT NOT NULL,
    PRIMARY KEY (job, awaited)
) STRICT, WITHOUT ROWID;
CREATE INDEX awaits_by_awaited ON awaits (awaited);

-- The latest saved state of each task that has not succeeded. It is an input of the next attempt.
CREATE TABLE checkpoints (
    job  INTEGER NOT NULL REFERENCES jobs,
    task INTEGER NOT NULL,
    cid  TEXT NOT NULL,
    size INTEGER NOT NULL,
    ran  INTEGER NOT NULL, -- nanoseconds
    PRIMARY KEY (job, task)
) STRICT, WITHOUT ROWID;
CREATE INDEX checkpoints_by_cid ON checkpoints (cid);

-- Tasks with outputs that nobody has read.
CREATE TABLE unfetched (
    job  INTEGER NOT NULL REFERENCES jobs,
    task INTEGER NOT NULL,
    PRIMARY KEY (job, task)
) STRICT, WITHOUT ROWID;

-- Attempts that this site runs. The two lists of CIDs have a space around each.
CREATE TABLE loans (
    attempt BLOB NOT NULL UNIQUE,
    home    TEXT NOT NULL,
    inputs  TEXT NOT NULL,
    results TEXT NOT NULL,
    record  BLOB NOT NULL,
    made_at INTEGER NOT NULL
) STRICT;

CREATE TABLE pilots (
    id     TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

-- Cores used by tasks that ended in each hour. With lent, site is the home; else it is the lender.
CREATE TABLE usage (
    hour          INTEGER NOT NULL,
    lent          INTEGER NOT NULL,
    site          TEXT NOT NULL,
    owner         TEXT NOT NULL,
    organisations TEXT NOT NULL,
    tasks         INTEGER NOT NULL,
    core_hours    REAL NOT NULL,
    PRIMARY KEY (hour, lent, site, owner, organisations)
) STRICT, WITHOUT ROWID;

CREATE TABLE balances (
    site  TEXT PRIMARY KEY,
    given REAL NOT NULL,
    taken REAL NOT NULL,
    at    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Other members, so that they can be dialled and matched against while they are offline.
CREATE TABLE sites (
    id    TEXT PRIMARY KEY,
    chain BLOB NOT NULL,
    addrs BLOB NOT NULL
) STRICT;

CREATE TABLE profiles (
    site    TEXT PRIMARY KEY,
    profile BLOB NOT NULL
) STRICT;

-- Signed statements that sites are no longer members. They are kept for ever.
CREATE TABLE revocations (
    revocation BLOB PRIMARY KEY
) STRICT;

-- The invitations that this site has issued, each with the site that has used it.
CREATE TABLE invitations (
    nonce BLOB PRIMARY KEY,
    site  TEXT
) STRICT;

-- One row: the summary number that the last start began with, when a backup was last put back, and
-- the order to drain.
CREATE TABLE starts (
    first_seq   INTEGER NOT NULL,
    restored_at INTEGER NOT NULL,
    drain       BLOB NOT NULL
) STRICT;
INSERT INTO starts VALUES (0, 0, x'a0');

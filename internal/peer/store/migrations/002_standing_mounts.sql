-- The mounts that a user has allowed once, for all of their scripts. sites is a JSON list of names, and is empty for all.
CREATE TABLE standing_mounts (
    owner    TEXT NOT NULL,
    path     TEXT NOT NULL,
    writable INTEGER NOT NULL,
    sites    TEXT NOT NULL,
    PRIMARY KEY (owner, path)
) STRICT, WITHOUT ROWID

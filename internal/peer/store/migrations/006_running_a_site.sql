-- The admin's bans and kills.
ALTER TABLE starts ADD COLUMN sanctions BLOB NOT NULL DEFAULT x'a0';

-- Who has the founder's role, and which quorum may replace it. It is empty until either has been changed.
ALTER TABLE starts ADD COLUMN charter BLOB;

-- An invitation admits so many sites. redemptions has those after the first, which is in its own row.
ALTER TABLE invitations ADD COLUMN uses INTEGER NOT NULL DEFAULT 1;
CREATE TABLE redemptions (
    nonce BLOB NOT NULL,
    site  TEXT NOT NULL,
    PRIMARY KEY (nonce, site)
) STRICT, WITHOUT ROWID;

-- The members that this site has heard of, each by its ID and with the last key that the admin was told of.
-- approval is NULL until the admin has approved the site, or has withdrawn that.
CREATE TABLE roster (
    site     TEXT PRIMARY KEY,
    key      TEXT NOT NULL,
    heard_at INTEGER NOT NULL,
    approval INTEGER
) STRICT, WITHOUT ROWID;

-- What the admin is yet to be told by mail.
CREATE TABLE bulletins (
    seq     INTEGER PRIMARY KEY,
    made_at INTEGER NOT NULL,
    subject TEXT NOT NULL,
    body    TEXT NOT NULL
) STRICT

-- Logins in keys are in lower case; "data" is the JSON of a type in package store.

CREATE TABLE users (login TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (
    login      TEXT    NOT NULL,
    slot       INTEGER NOT NULL,
    tag        TEXT    NOT NULL,
    subscribed INTEGER NOT NULL,
    data       TEXT    NOT NULL,
    PRIMARY KEY (login, slot)
) WITHOUT ROWID;

-- A write replaces the record's row, and gives it the record's highest stamp as its id.
-- Rows are therefore appended at the end of the table.
CREATE TABLE records (
    id         INTEGER PRIMARY KEY,
    from_login TEXT    NOT NULL,
    to_login   TEXT    NOT NULL,
    time_ms    INTEGER NOT NULL,
    nonce      INTEGER NOT NULL,
    kind       INTEGER NOT NULL,
    to_stamp   INTEGER NOT NULL,
    from_stamp INTEGER NOT NULL,
    incoming   BLOB,
    outgoing   BLOB,
    deletion   BLOB
);
CREATE UNIQUE INDEX records_by_key ON records (from_login, to_login, time_ms, nonce, kind);

-- A user's mailbox is these two indexes, merged. A stamp of 0 is no entry.
CREATE INDEX mailbox_to ON records (to_login, to_stamp);
CREATE INDEX mailbox_from ON records (from_login, from_stamp);

-- Stamps are unique in the whole database, so one names its mailbox too.
CREATE TABLE acks (
    stamp INTEGER NOT NULL,
    slot  INTEGER NOT NULL,
    tag   TEXT    NOT NULL,
    PRIMARY KEY (stamp, slot)
) WITHOUT ROWID;

CREATE TABLE files (
    hash              BLOB PRIMARY KEY,
    size              INTEGER NOT NULL,
    ref_count         INTEGER NOT NULL,
    live              INTEGER NOT NULL,
    removing_until_ms INTEGER NOT NULL,
    version           INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE jobs (
    lane   TEXT    NOT NULL,
    due_ms INTEGER NOT NULL,
    id     INTEGER NOT NULL,
    data   TEXT    NOT NULL,
    PRIMARY KEY (lane, due_ms, id)
) WITHOUT ROWID;

CREATE TABLE backoffs (lane TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE throttles (name TEXT PRIMARY KEY, until_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX throttles_by_end ON throttles (until_ms);

-- Has its one row from when content is erased until the file is next rebuilt.
CREATE TABLE scrub_due (id INTEGER PRIMARY KEY CHECK (id = 1));

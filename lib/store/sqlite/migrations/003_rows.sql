-- Holds the small facts that package store calls rows: invitations, blocks, counters and the like.
CREATE TABLE rows (
    list       TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    value      TEXT    NOT NULL,
    count      INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL,
    PRIMARY KEY (list, name)
) WITHOUT ROWID;
CREATE INDEX rows_by_expiry ON rows (expires_ms) WHERE expires_ms > 0;

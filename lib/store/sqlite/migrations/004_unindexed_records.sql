-- A new record is in no index until many are added at once. Those that wait have
-- indexed = 0, and an id above the one in indexed_up_to.
ALTER TABLE records ADD COLUMN indexed INTEGER NOT NULL DEFAULT 1;
CREATE TABLE indexed_up_to (id INTEGER NOT NULL);
INSERT INTO indexed_up_to SELECT coalesce(max(id), 0) FROM records;

DROP INDEX records_by_key;
DROP INDEX mailbox_to;
DROP INDEX mailbox_from;
CREATE UNIQUE INDEX records_by_key ON records (from_login, to_login, time_ms, nonce, kind) WHERE indexed;
CREATE INDEX mailbox_to ON records (to_login, to_stamp) WHERE indexed;
CREATE INDEX mailbox_from ON records (from_login, from_stamp) WHERE indexed;

-- Holds the highest id that has left the table of records. Without it, removing the
-- newest record would lower max(id), and a later write could be given the same stamp.
CREATE TABLE highest_removed (stamp INTEGER NOT NULL);
INSERT INTO highest_removed VALUES (0);

-- Holds, for each user, the sessions that they closed most recently.
CREATE TABLE closed_sessions (login TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;

-- This version also shuts out a release that would drop the fields added to a user's previous keys,
-- and that cannot read blocks which expire.

-- The senders of a waiting forward are those who may ask about it. Other jobs have none.
ALTER TABLE jobs ADD COLUMN sender TEXT;
ALTER TABLE jobs ADD COLUMN other_sender TEXT;

-- An earlier forward gets both users of its key, "from|to|...". Readers leave out what is not theirs.
UPDATE jobs SET other_sender = data ->> 'key' WHERE lane LIKE 'peer %' OR lane LIKE 'files %';
UPDATE jobs SET sender = substr(other_sender, 1, instr(other_sender, '|') - 1),
                other_sender = substr(other_sender, instr(other_sender, '|') + 1) WHERE other_sender IS NOT NULL;
UPDATE jobs SET other_sender = substr(other_sender, 1, instr(other_sender, '|') - 1) WHERE other_sender IS NOT NULL;

CREATE INDEX jobs_by_sender ON jobs (sender) WHERE sender IS NOT NULL;
CREATE INDEX jobs_by_other_sender ON jobs (other_sender) WHERE other_sender IS NOT NULL;

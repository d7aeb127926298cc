-- Set from an abort on. In format 1 only an abort gave a detail to a run that had not ended.
ALTER TABLE runs ADD COLUMN aborting INTEGER NOT NULL DEFAULT FALSE;
UPDATE runs SET aborting = TRUE WHERE outcome = 'running' AND detail <> '';

-- Times are Unix microseconds; 0 means none.

CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    job          TEXT NOT NULL,
    part         TEXT NOT NULL,
    task         TEXT NOT NULL,
    server       TEXT NOT NULL,            -- as configured
    instance     TEXT NOT NULL DEFAULT '', -- @@SERVERNAME, once connected
    cause        TEXT NOT NULL,
    spec         TEXT NOT NULL,            -- enough to rebuild the job, without secrets
    token        TEXT NOT NULL DEFAULT '', -- marks its sessions; cleared once they are known to be gone
    outcome      TEXT NOT NULL,
    detail       TEXT NOT NULL DEFAULT '',
    started      INTEGER NOT NULL,
    ended        INTEGER NOT NULL DEFAULT 0,
    window_open  INTEGER NOT NULL DEFAULT 0,
    window_close INTEGER NOT NULL DEFAULT 0,
    readers      INTEGER NOT NULL DEFAULT 0,
    cores        INTEGER NOT NULL DEFAULT 0,
    totals       TEXT NOT NULL DEFAULT '{}'
) STRICT;
CREATE INDEX runs_by_job ON runs (job, server, part, outcome, cause);
-- Each filter has an index that is in the order of the listing.
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX runs_by_job_start ON runs (job, started);
CREATE INDEX runs_by_outcome ON runs (outcome, started);
CREATE INDEX runs_by_server ON runs (server, started);
CREATE INDEX runs_by_instance ON runs (instance, started);
CREATE INDEX runs_unswept ON runs (id) WHERE token <> '';

-- A step's row is written when it is sent, so no crash can leave one unreported.
CREATE TABLE steps (
    id           INTEGER PRIMARY KEY, -- run << 32 | number: a run's steps lie together
    run          INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    db           TEXT NOT NULL,
    schema_name  TEXT NOT NULL,
    table_name   TEXT NOT NULL,
    kind         TEXT NOT NULL,
    target       TEXT NOT NULL,
    reason       TEXT NOT NULL,
    pages        INTEGER NOT NULL,
    carried      INTEGER NOT NULL,
    sent         INTEGER NOT NULL,
    outcome      TEXT NOT NULL,
    detail       TEXT NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    started      INTEGER NOT NULL DEFAULT 0,
    ended        INTEGER NOT NULL DEFAULT 0,
    reader       INTEGER NOT NULL DEFAULT 0,
    cores        INTEGER NOT NULL DEFAULT 0,
    session      INTEGER NOT NULL DEFAULT 0,
    statement    TEXT NOT NULL DEFAULT '',
    output       TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX steps_by_db ON steps (db COLLATE NOCASE);
CREATE INDEX steps_by_schema ON steps (schema_name COLLATE NOCASE);
CREATE INDEX steps_by_table ON steps (table_name COLLATE NOCASE);
-- The usual way of a step, from waiting to done, costs this one nothing.
CREATE INDEX steps_not_done ON steps (outcome) WHERE outcome <> 'waiting' AND outcome <> 'done';
CREATE INDEX steps_by_conversation ON steps (conversation);

CREATE TABLE events (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    step    INTEGER NOT NULL, -- its number; 0 for the run as a whole
    kind    TEXT NOT NULL,
    started INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    reader  INTEGER NOT NULL,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run, step);

-- The latest time that each kind of work took on each object.
CREATE TABLE timings (
    instance TEXT NOT NULL,
    object   TEXT NOT NULL,
    kind     TEXT NOT NULL,
    pages    INTEGER NOT NULL,
    cores    INTEGER NOT NULL,
    elapsed  INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (instance, object, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE facts (
    kind   TEXT NOT NULL,
    db     TEXT NOT NULL,
    server TEXT NOT NULL,
    key    TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (kind, db, server, key)
) STRICT, WITHOUT ROWID;

-- The catalog of backups. Package recovery reads and writes it, and fills it from the facts of format 1.
--
-- Times by maintd's clock are Unix nanoseconds. Times by a server's clock are Unix milliseconds, each
-- with its offset from UTC in seconds. 0 means none. A list is a JSON array, or '' if it is empty.

-- A database on one server. The replicas of a group each have a row, and their series name the group.
CREATE TABLE backup_databases (
    id            INTEGER PRIMARY KEY,
    name          TEXT NOT NULL,
    instance      TEXT NOT NULL,
    full_failed   INTEGER NOT NULL DEFAULT 0,  -- when a full backup last failed, until one succeeds
    bad_fulls     INTEGER NOT NULL DEFAULT 0,  -- full backups in a row that gave no base
    last_bad_full INTEGER NOT NULL DEFAULT 0,
    gap_file      TEXT NOT NULL DEFAULT '',    -- the last log backup of unknown LSNs
    gap_earlier   TEXT NOT NULL DEFAULT '',    -- the tags of the latest backups before that one
    group_seen    INTEGER NOT NULL DEFAULT 0,  -- when this secondary showed its group's last backups, which were:
    group_full    INTEGER NOT NULL DEFAULT 0,
    group_diff    INTEGER NOT NULL DEFAULT 0,
    group_log     INTEGER NOT NULL DEFAULT 0,
    UNIQUE (name, instance)
) STRICT;

-- What many backups of a database have in common. A column that is added here costs a backup nothing.
CREATE TABLE backup_series (
    id          INTEGER PRIMARY KEY,
    db          INTEGER NOT NULL,
    job         TEXT NOT NULL,
    type        TEXT NOT NULL,
    copy_only   INTEGER NOT NULL,
    group_name  TEXT NOT NULL,
    system      INTEGER NOT NULL,
    simple      INTEGER NOT NULL,
    checksum    INTEGER NOT NULL,
    family      TEXT NOT NULL,
    first_fork  TEXT NOT NULL,
    last_fork   TEXT NOT NULL,
    path_prefix TEXT NOT NULL,    -- the start of each of their paths
    credential  TEXT NOT NULL,
    s3_region   TEXT NOT NULL,
    data_files  TEXT NOT NULL,    -- the database's own files
    keys        TEXT NOT NULL,    -- the certificates that a restore needs
    secondary   INTEGER NOT NULL, -- a secondary replica took them
    replicas    TEXT NOT NULL     -- the other replicas, where the primary did not answer
) STRICT;
CREATE INDEX backup_series_by_db ON backup_series (db);

-- The only table that grows with each backup. A database's rows lie together, and no index repeats them.
-- A 0 or an empty text takes one byte.
CREATE TABLE backups (
    db              INTEGER NOT NULL,
    tag             TEXT NOT NULL,
    series          INTEGER NOT NULL,
    recorded        INTEGER NOT NULL,
    set_id          ANY NOT NULL,     -- a GUID as 16 bytes, anything else as text
    position        INTEGER NOT NULL,
    first_lsn       ANY NOT NULL,     -- an integer where it fits, or else its digits
    last_lsn        ANY NOT NULL,
    checkpoint_lsn  ANY NOT NULL,
    base_lsn        ANY NOT NULL,
    fork_point_lsn  ANY NOT NULL,
    started         INTEGER NOT NULL,
    started_offset  INTEGER NOT NULL,
    finished        INTEGER NOT NULL,
    finished_offset INTEGER NOT NULL,
    zone_unknown    INTEGER NOT NULL,
    bulk_logged     INTEGER NOT NULL,
    copies          TEXT NOT NULL,    -- the stripes of each mirror, without the series' path_prefix
    damaged         TEXT NOT NULL,    -- the mirrors that failed verification, with whole paths
    unusable        TEXT NOT NULL,    -- why it cannot be restored
    unverified      INTEGER NOT NULL,
    rechecked       INTEGER NOT NULL,
    disowned        INTEGER NOT NULL,
    primary_clock   INTEGER NOT NULL, -- for a secondary's backup: the primary's time just after it
    primary_offset  INTEGER NOT NULL,
    holds           INTEGER NOT NULL, -- and the time up to which it has every transaction
    gone            INTEGER NOT NULL, -- its files are gone, and it stays only while it is the latest
    PRIMARY KEY (db, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX backups_unusable ON backups (db) WHERE unusable <> '';

-- The last backup of each type, so that ages and plans read no other.
CREATE TABLE latest_backups (
    db        INTEGER NOT NULL,
    type      TEXT NOT NULL,
    copy_only INTEGER NOT NULL,
    tag       TEXT NOT NULL,
    PRIMARY KEY (db, type, copy_only)
) STRICT, WITHOUT ROWID;

-- A backup from just before its statement is sent until its outcome is known. It has the columns of backups, and five more.
CREATE TABLE backup_attempts (
    db              INTEGER NOT NULL,
    tag             TEXT NOT NULL,
    series          INTEGER NOT NULL,
    recorded        INTEGER NOT NULL,
    set_id          ANY NOT NULL,
    position        INTEGER NOT NULL,
    first_lsn       ANY NOT NULL,
    last_lsn        ANY NOT NULL,
    checkpoint_lsn  ANY NOT NULL,
    base_lsn        ANY NOT NULL,
    fork_point_lsn  ANY NOT NULL,
    started         INTEGER NOT NULL,
    started_offset  INTEGER NOT NULL,
    finished        INTEGER NOT NULL,
    finished_offset INTEGER NOT NULL,
    zone_unknown    INTEGER NOT NULL,
    bulk_logged     INTEGER NOT NULL,
    copies          TEXT NOT NULL,
    damaged         TEXT NOT NULL,
    unusable        TEXT NOT NULL,
    unverified      INTEGER NOT NULL,
    rechecked       INTEGER NOT NULL,
    disowned        INTEGER NOT NULL,
    primary_clock   INTEGER NOT NULL,
    primary_offset  INTEGER NOT NULL,
    holds           INTEGER NOT NULL,
    gone            INTEGER NOT NULL,
    step            TEXT NOT NULL,
    outcome         TEXT NOT NULL,
    after_set       INTEGER NOT NULL, -- the last backup_set_id in msdb before the statement
    marker_lsn      TEXT NOT NULL,    -- what the backup moves if it succeeds
    sees_marker     INTEGER NOT NULL,
    PRIMARY KEY (db, tag)
) STRICT, WITHOUT ROWID;

-- The terms with which each job last ran.
CREATE TABLE backup_jobs (
    db        INTEGER NOT NULL,
    job       TEXT NOT NULL,
    type      TEXT NOT NULL,
    copy_only INTEGER NOT NULL,
    keep      INTEGER NOT NULL, -- nanoseconds
    chains    INTEGER NOT NULL,
    PRIMARY KEY (db, job)
) STRICT, WITHOUT ROWID;

-- A period in which a job's retention has nothing to delete.
CREATE TABLE backup_quiet_periods (
    db     INTEGER NOT NULL,
    job    TEXT NOT NULL,
    basis  TEXT NOT NULL,
    since  INTEGER NOT NULL,
    until  INTEGER NOT NULL,
    keep   INTEGER NOT NULL,
    chains INTEGER NOT NULL,
    hold   TEXT NOT NULL,
    PRIMARY KEY (db, job)
) STRICT, WITHOUT ROWID;

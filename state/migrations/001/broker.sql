-- The broker's tables hold only conversations that have not ended. Both keys
-- start with the tag, so that cleaning up a run deletes one range of each.
-- Times are Unix nanoseconds, and 0 means none.

CREATE TABLE conversations (
    tag               INTEGER NOT NULL,
    queue             TEXT    NOT NULL,
    id                INTEGER NOT NULL,
    head              INTEGER NOT NULL, -- sequence of the first pending message
    tail              INTEGER NOT NULL, -- sequence that the next message gets
    deliveries        INTEGER NOT NULL, -- of the first pending message
    in_flight         INTEGER NOT NULL, -- the last of them was never answered
    quarantined       INTEGER NOT NULL,
    ending            INTEGER NOT NULL, -- ends when no message is left
    timer             INTEGER NOT NULL,
    last_error        TEXT    NOT NULL,
    tier              INTEGER NOT NULL,
    score             REAL    NOT NULL,
    priority          INTEGER NOT NULL,
    lifetime          INTEGER NOT NULL,
    disable_on_poison INTEGER NOT NULL,
    group_key         TEXT    NOT NULL,
    label             TEXT    NOT NULL,
    PRIMARY KEY (tag, queue, id)
) WITHOUT ROWID;

CREATE TABLE messages (
    tag          INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    sequence     INTEGER NOT NULL,
    deliveries   INTEGER NOT NULL, -- counted before it was sent
    type         TEXT    NOT NULL,
    body         BLOB,
    PRIMARY KEY (tag, conversation, sequence)
) WITHOUT ROWID;

CREATE TABLE disabled_queues (
    name   TEXT PRIMARY KEY,
    reason TEXT NOT NULL
) WITHOUT ROWID;

-- No conversation has ever had an id above this.
CREATE TABLE conversation_ids (reserved INTEGER NOT NULL);
INSERT INTO conversation_ids VALUES (0);

-- One row. The log holds the entries after base_index; the tables below it reflect `applied`.
CREATE TABLE meta (
    id           TEXT    NOT NULL,
    syncs        INTEGER NOT NULL DEFAULT 0,  -- durable transactions so far
    term         INTEGER NOT NULL DEFAULT 0,
    vote         TEXT,
    base_index   INTEGER NOT NULL DEFAULT 0,
    base_term    INTEGER NOT NULL DEFAULT 0,
    base_members BLOB    NOT NULL DEFAULT x'90',  -- MessagePack; an empty list until founded
    applied      INTEGER NOT NULL DEFAULT 0,
    version      INTEGER NOT NULL DEFAULT 0,  -- the index of the last upgrade's switch
    generations  BLOB    NOT NULL DEFAULT x'80',  -- MessagePack; see generations.py
    outbox_size  INTEGER NOT NULL DEFAULT 0,
    ring_size    INTEGER NOT NULL DEFAULT 0,
    ring_dropped INTEGER NOT NULL DEFAULT -1  -- the position of the last event dropped
);

CREATE TABLE log (
    idx  INTEGER PRIMARY KEY,
    term INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    data BLOB    NOT NULL
);

-- It has rowids, as a lookup in a table without them reads each large value that it passes.
CREATE TABLE state (
    space TEXT NOT NULL,
    key   TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (space, key)
);

CREATE TABLE spaces (
    space TEXT PRIMARY KEY,
    keys  INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER count_insert AFTER INSERT ON state BEGIN
    INSERT INTO spaces VALUES (new.space, 1, length(CAST(new.key AS BLOB)) + length(new.value))
    ON CONFLICT DO UPDATE SET keys = keys + 1, bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER count_update AFTER UPDATE ON state WHEN length(new.value) != length(old.value) BEGIN
    UPDATE spaces SET bytes = bytes + length(new.value) - length(old.value) WHERE space = new.space;
END;

CREATE TRIGGER count_delete AFTER DELETE ON state BEGIN
    UPDATE spaces
    SET keys = keys - 1, bytes = bytes - length(CAST(old.key AS BLOB)) - length(old.value)
    WHERE space = old.space;
    DELETE FROM spaces WHERE space = old.space AND keys = 0;
END;

CREATE TABLE ring (
    position INTEGER PRIMARY KEY,
    event    BLOB NOT NULL
);

-- Answers under callers' idempotency keys, oldest first.
CREATE TABLE keyed (
    seq    INTEGER PRIMARY KEY,
    caller TEXT NOT NULL,
    key    TEXT NOT NULL,
    digest TEXT NOT NULL,
    time   REAL NOT NULL,
    answer BLOB NOT NULL,
    UNIQUE (caller, key)
);

-- Answers under tickets, from each sender's floor up.
CREATE TABLE senders (
    sender TEXT PRIMARY KEY,
    floor  INTEGER NOT NULL,
    time   REAL    NOT NULL
) WITHOUT ROWID;

CREATE INDEX senders_by_time ON senders (time);

CREATE TABLE tickets (
    sender TEXT    NOT NULL,
    number INTEGER NOT NULL,
    answer BLOB    NOT NULL,
    UNIQUE (sender, number)
);

CREATE TRIGGER forget_sender AFTER DELETE ON senders BEGIN
    DELETE FROM tickets WHERE sender = old.sender;
END;

-- A message gets a new position whenever it becomes ready, and that is its ticket's number.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    app      TEXT NOT NULL,
    due      REAL,  -- 0 if it is ready, and NULL if it is parked
    name     TEXT,  -- by which a delay is cancelled
    message  BLOB NOT NULL
);

CREATE INDEX outbox_ready ON outbox (app) WHERE due = 0;
CREATE INDEX outbox_later ON outbox (due) WHERE due > 0;
CREATE INDEX outbox_parked ON outbox (position) WHERE due IS NULL;
CREATE INDEX outbox_named ON outbox (name) WHERE name IS NOT NULL;

CREATE TRIGGER count_posted AFTER INSERT ON outbox BEGIN
    UPDATE meta SET outbox_size = outbox_size + 1;
END;

CREATE TRIGGER count_dropped AFTER DELETE ON outbox BEGIN
    UPDATE meta SET outbox_size = outbox_size - 1;
END;

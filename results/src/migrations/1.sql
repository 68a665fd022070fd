-- The views at the end are the stable interface. The tables may change with a migration.

-- Trials may be compared, and reused, only within one setting.
CREATE TABLE settings (
    id           INTEGER PRIMARY KEY,
    name         TEXT NOT NULL,
    backend      TEXT NOT NULL,
    sizes        TEXT NOT NULL,    -- JSON object
    device       TEXT NOT NULL,
    evidence     TEXT NOT NULL CHECK (evidence IN ('measured', 'synthesized', 'estimated')),
    facts        TEXT NOT NULL,    -- JSON object: everything else that results depend on
    last_used    INTEGER NOT NULL, -- orders the settings of a problem, whatever the clock does
    winner       INTEGER REFERENCES attempts,
    winner_score REAL,
    UNIQUE (name, backend, sizes, device, evidence, facts)
);

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    setting     INTEGER NOT NULL REFERENCES settings,
    started     TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    ended       TEXT,
    ending      TEXT,
    strategy    TEXT NOT NULL,
    seed        TEXT NOT NULL,     -- decimal, since it may exceed 63 bits
    space_text  TEXT NOT NULL,
    environment TEXT NOT NULL,     -- JSON object
    context     TEXT,              -- JSON object: the flags and the device, which lay the space out again
    under_way   TEXT               -- JSON object: the trial being run, noted only after an outage
);
CREATE INDEX runs_by_setting ON runs (setting);

CREATE TABLE attempts (
    id            INTEGER PRIMARY KEY,
    setting       INTEGER NOT NULL REFERENCES settings,
    run           INTEGER NOT NULL REFERENCES runs,
    finished      TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    config        TEXT NOT NULL,   -- JSON object, keys sorted
    status        TEXT NOT NULL CHECK (status IN
                      ('ok', 'pruned', 'wrong', 'build_failed', 'run_failed', 'timeout', 'infeasible')),
    score         REAL,            -- what the strategy was told; lower is better
    seconds       REAL,            -- from the latest final, for a trial that reached one
    low           REAL,
    high          REAL,
    samples       TEXT NOT NULL,   -- JSON array, from the search
    final_samples TEXT,            -- JSON array
    metrics       TEXT NOT NULL,   -- JSON object
    checked       INTEGER NOT NULL,
    cut_short     INTEGER NOT NULL,
    imported      INTEGER NOT NULL,
    code          TEXT,            -- a hash of the source
    same_as       INTEGER REFERENCES attempts,
    log           TEXT,
    UNIQUE (setting, config)
);
CREATE INDEX attempts_by_time ON attempts (setting, status, seconds);
CREATE INDEX attempts_by_code ON attempts (setting, code);

-- One fresh, interleaved comparison of the leaders.
CREATE TABLE finals (
    id               INTEGER PRIMARY KEY,
    setting          INTEGER NOT NULL REFERENCES settings,
    run              INTEGER NOT NULL REFERENCES runs,
    held             TEXT NOT NULL,
    field            TEXT NOT NULL, -- a hash of the trials that the leaders were picked from
    baseline_seconds REAL,
    placings         TEXT NOT NULL  -- JSON array, winner first
);
CREATE INDEX finals_by_field ON finals (setting, field);

-- The same code, timed now and then to see whether the machine has changed.
CREATE TABLE readings (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL REFERENCES runs,
    taken   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    code    TEXT NOT NULL,          -- a hash of the source
    samples TEXT NOT NULL           -- JSON array
);
CREATE INDEX readings_by_run ON readings (run, taken);

CREATE TABLE sources (
    attempt INTEGER NOT NULL REFERENCES attempts,
    name    TEXT NOT NULL,
    text    TEXT NOT NULL,
    PRIMARY KEY (attempt, name)
);

-- What `tune export` wrote for a winner when it won, since its sources or generator may change.
CREATE TABLE exports (
    attempt INTEGER NOT NULL REFERENCES attempts,
    name    TEXT NOT NULL,
    text    TEXT NOT NULL,
    PRIMARY KEY (attempt, name)
);

CREATE VIEW trials AS
SELECT s.name, s.backend, s.device, s.sizes, a.config, a.status, s.evidence, a.seconds,
       a.low AS seconds_low, a.high AS seconds_high, a.samples, a.final_samples, a.metrics, a.score,
       a.checked, a.cut_short, a.imported, a.code, a.same_as, a.log, a.finished,
       s.facts, a.id, a.run, a.setting
FROM attempts a JOIN settings s ON s.id = a.setting;

CREATE VIEW best AS
SELECT * FROM trials WHERE id IN (
    SELECT winner FROM (
        SELECT s.winner, row_number() OVER (
            PARTITION BY s.name, s.backend, s.sizes, s.device, s.evidence
            ORDER BY s.last_used DESC
        ) AS age
        FROM settings s WHERE s.winner IS NOT NULL
    ) WHERE age = 1
);

-- Where the space file lay in the latest search. A later program in the same file is an edit, not a namesake.
ALTER TABLE settings ADD COLUMN file TEXT;
-- The build of tune that last found each trial's code to be what it generates.
ALTER TABLE settings ADD COLUMN vouched_by TEXT;
ALTER TABLE settings ADD COLUMN program TEXT AS (json_extract(facts, '$.program'));
ALTER TABLE settings ADD COLUMN check_rules INTEGER AS (coalesce(json_extract(facts, '$."check rules"'), 0));
ALTER TABLE settings ADD COLUMN tolerance REAL AS (json_extract(facts, '$.tolerance'));

UPDATE settings SET file = (
    SELECT json_extract(context, '$.assignment.path') FROM runs
    WHERE setting = settings.id AND context IS NOT NULL ORDER BY started DESC, id DESC LIMIT 1);
UPDATE runs SET context = json_set(context, '$.version', 1) WHERE context IS NOT NULL;

-- The user's files that a setting's builds and commands were seen to read.
CREATE TABLE reads (
    setting INTEGER NOT NULL REFERENCES settings,
    path    TEXT NOT NULL,         -- from the space file's folder, if it lies there
    hash    TEXT NOT NULL,
    PRIMARY KEY (setting, path)
);

-- Pairs of settings for one problem on one device. The other has trials. Newer rules count as later, whatever
-- the clock said, since a machine that was not upgraded may go on searching.
CREATE VIEW siblings AS
SELECT s.id AS setting, o.id AS other, (o.check_rules, o.last_used) > (s.check_rules, s.last_used) AS is_later,
       o.program IS s.program AS same_program, o.tolerance IS s.tolerance AS same_tolerance,
       o.file IS s.file AS same_file, o.winner IS NOT NULL AS has_winner,
       json_extract(o.facts, '$.source') IS json_extract(s.facts, '$.source') AS same_source,
       o.tolerance IS NULL AS is_default,
       s.tolerance IS NOT NULL AND coalesce(o.tolerance < s.tolerance, 1) AS is_stricter
FROM settings s JOIN settings o USING (name, backend, sizes, device, evidence)
WHERE o.id <> s.id AND EXISTS (SELECT 1 FROM attempts WHERE setting = o.id);

-- Trials that passed, with a configuration that a later or stricter check has failed.
CREATE VIEW refutations AS
SELECT p.setting, a.id AS trial, p.is_stricter
FROM siblings p
CROSS JOIN attempts w ON w.setting = p.other AND w.status = 'wrong'
CROSS JOIN attempts a ON a.setting = p.setting AND a.config = w.config
WHERE p.same_program AND a.status = 'ok' AND NOT a.imported
  AND (p.is_later OR p.same_source AND (p.is_stricter OR NOT a.checked));

-- The reasons for which a setting's winner may not be the one to hand out.
CREATE VIEW standings AS
SELECT s.*,
       EXISTS (SELECT 1 FROM siblings WHERE setting = s.id AND is_later
               AND same_program AND same_tolerance AND has_winner) AS is_outdated,
       EXISTS (SELECT 1 FROM siblings WHERE setting = s.id AND is_later
               AND same_file AND NOT same_program) AS is_edited,
       s.tolerance IS NOT NULL AND EXISTS (SELECT 1 FROM siblings WHERE setting = s.id
               AND same_program AND (is_default OR is_later AND has_winner)) AS gives_way
FROM settings s;

DROP VIEW trials;
CREATE VIEW trials AS
SELECT s.name, s.backend, s.device, s.sizes, a.config, a.status, s.evidence, a.seconds,
       a.low AS seconds_low, a.high AS seconds_high, a.samples, a.final_samples, a.metrics, a.score,
       a.checked, a.cut_short, a.imported, a.code, a.same_as, a.log, a.finished,
       s.facts, a.id, a.run, a.setting, a.coverage, s.file
FROM attempts a JOIN settings s ON s.id = a.setting;

DROP VIEW best;
CREATE VIEW best AS
SELECT * FROM trials WHERE id IN (
    SELECT CASE WHEN t.winner NOT IN (SELECT trial FROM refutations WHERE setting = t.id) THEN t.winner ELSE (
        SELECT a.id FROM attempts a JOIN settings s ON s.id = a.setting
        WHERE a.setting = t.id AND a.status = 'ok' AND a.id NOT IN (SELECT trial FROM refutations WHERE setting = t.id)
        ORDER BY a.checked DESC, CASE WHEN json_extract(s.facts, '$.objective') IS NULL THEN a.seconds ELSE a.score END, a.id
        LIMIT 1) END
    FROM standings t WHERE t.winner IS NOT NULL AND NOT (is_outdated OR is_edited OR gives_way)
);

-- JSON object: how much the check of a trial showed.
ALTER TABLE attempts ADD COLUMN coverage TEXT;

DROP VIEW trials;
CREATE VIEW trials AS
SELECT s.name, s.backend, s.device, s.sizes, a.config, a.status, s.evidence, a.seconds,
       a.low AS seconds_low, a.high AS seconds_high, a.samples, a.final_samples, a.metrics, a.score,
       a.checked, a.cut_short, a.imported, a.code, a.same_as, a.log, a.finished,
       s.facts, a.id, a.run, a.setting, a.coverage
FROM attempts a JOIN settings s ON s.id = a.setting;

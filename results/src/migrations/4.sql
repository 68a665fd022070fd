-- The seconds that it took to build, check and time a trial.
ALTER TABLE attempts ADD COLUMN effort REAL;

DROP VIEW trials;
CREATE VIEW trials AS
SELECT s.name, s.backend, s.device, s.sizes, a.config, a.status, s.evidence, a.seconds,
       a.low AS seconds_low, a.high AS seconds_high, a.samples, a.final_samples, a.metrics, a.score,
       a.checked, a.cut_short, a.imported, a.code, a.same_as, a.log, a.finished,
       s.facts, a.id, a.run, a.setting, a.coverage, s.file, a.effort
FROM attempts a JOIN settings s ON s.id = a.setting;

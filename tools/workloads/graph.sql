CREATE TABLE edge(source INT, target INT, label TEXT, data BLOB, PRIMARY KEY (source, target));
CREATE INDEX edge_label ON edge(label) WHERE source % 2 = 0;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 15000)
INSERT OR REPLACE INTO edge SELECT i * 7919 % 4001, i * i % 3989, hex(i * 31), zeroblob(i % 300) FROM n;
WITH RECURSIVE reach(node) AS (SELECT 1 UNION SELECT target FROM edge JOIN reach ON source = node)
SELECT count(*) FROM reach;
SELECT count(*) FROM edge a JOIN edge b ON a.target = b.source WHERE a.label < b.label AND b.target > 2000;
SELECT source, max(length(data)), min(replace(label, '3', 'x')) FROM edge GROUP BY source ORDER BY 2, 3 LIMIT 50;
SELECT CASE WHEN instr(label, '39') THEN trim(label, '3') ELSE CAST(target AS TEXT) END FROM edge e
WHERE NOT EXISTS (SELECT 1 FROM edge WHERE source = e.target AND target < 500);
UPDATE edge SET data = substr(data, 9), label = lower(label) || source WHERE target % 2;
DELETE FROM edge WHERE source IN (SELECT target FROM edge WHERE target < 900);
REINDEX;

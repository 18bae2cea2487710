CREATE TABLE author(id INTEGER PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE);
CREATE TABLE book(id INTEGER PRIMARY KEY, author REFERENCES author, published TEXT, pages INTEGER CHECK (pages > 0));
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40)
INSERT INTO author SELECT i, printf('author-%x', i * 7919) FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
INSERT INTO book SELECT i, 1 + i * 31 % 40, date('2000-01-01', '+' || (i * 29) || ' days'), 50 + i * 37 % 600 FROM n;
CREATE INDEX book_author ON book(author, published);
SELECT name, count(*), avg(pages) FROM author JOIN book ON book.author = author.id GROUP BY name ORDER BY 3 DESC;
SELECT json_object('year', strftime('%Y', published)), rank() OVER (ORDER BY pages) FROM book WHERE id % 5 = 0;
SELECT upper(name) FROM author WHERE name LIKE '%a%' AND id IN (SELECT author FROM book WHERE pages > 400);
UPDATE book SET pages = pages + 1 WHERE id % 3 = 0;
DELETE FROM book WHERE id % 4 = 0;
PRAGMA integrity_check;

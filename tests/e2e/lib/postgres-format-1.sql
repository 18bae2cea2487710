-- The database that the first release made of store-format-1.sql. Never change this either.
CREATE TABLE public.chunks (
    binary_id text NOT NULL COLLATE pg_catalog."C",
    role bigint NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY public.chunks ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public.files (
    binary_id text NOT NULL COLLATE pg_catalog."C",
    role bigint NOT NULL,
    rank bigint NOT NULL,
    bytes bigint NOT NULL,
    hash bigint NOT NULL,
    added bigint NOT NULL,
    name bytea NOT NULL,
    soname bytea NOT NULL
);
CREATE TABLE public.imports (
    source bigint NOT NULL,
    binary_id text NOT NULL COLLATE pg_catalog."C",
    tag bigint NOT NULL
);
CREATE TABLE public.lbrd (
    version bigint NOT NULL,
    identity bigint NOT NULL
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    series bigint NOT NULL,
    tier bigint NOT NULL,
    since bigint NOT NULL,
    until bigint NOT NULL,
    tag bigint NOT NULL,
    first_time bigint NOT NULL,
    last_time bigint NOT NULL,
    batches bigint NOT NULL,
    total bigint NOT NULL,
    traces bigint NOT NULL,
    bytes bigint NOT NULL,
    seal bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY public.runs ALTER COLUMN data SET STORAGE EXTERNAL;
ALTER TABLE public.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.series (
    id bigint NOT NULL,
    binary_id text NOT NULL COLLATE pg_catalog."C",
    labels bytea NOT NULL,
    kind bigint NOT NULL,
    event bytea NOT NULL
);
ALTER TABLE public.series ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.series_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tokens (
    token bytea NOT NULL,
    digest bigint NOT NULL,
    added bigint NOT NULL
);
INSERT INTO public.chunks VALUES ('bb22', 0, 0, '\x612066696c650a');
INSERT INTO public.files VALUES ('bb22', 0, 1, 7, 4440567309616278828, 1767225600, '\x6c6962622e736f2e312e32', '\x6c6962622e736f2e31');
INSERT INTO public.imports VALUES (-3338606324335830027, 'aa11', 298451008399105528);
INSERT INTO public.imports VALUES (-3338606324335830027, 'bb22', 9110537334933415618);
INSERT INTO public.lbrd VALUES (1, 4476689915795723776);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (1, 1, 0, 1767225600, 1767312000, 4700321440445403503, 1767225600, 1767225600, 1, 2, 2, 24, 1576376777670281368, '\x01020380a080024010010001104014014b411e129542fac7');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (2, 2, 0, 1767225600, 1767312000, -5457582470743520477, 1767225600, 1767225600, 1, 5000000008, 3, 43, -4223780240633511626, '\x01030380a0800240c1c0800407040310e0fffffbffbf3f2080e497d01200012020150197ba9394fbae168e');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (3, 2, 0, 1767312000, 1767398400, 2780289104087495518, 1767312000, 1767312000, 1, 5000000008, 3, 43, 1290581972975492598, '\x01030380a0800240c1c0800407040310e0fffffbffbf3f2080e497d01200012020150197ba9394fbae168e');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (4, 2, 0, 1767398400, 1767484800, -7306492366939780828, 1767398400, 1767398400, 1, 5000000008, 3, 43, -7892927158563214734, '\x01030380a0800240c1c0800407040310e0fffffbffbf3f2080e497d01200012020150197ba9394fbae168e');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (5, 2, 0, 1767484800, 1767571200, 5581915301549507812, 1767484800, 1767484800, 1, 5000000008, 3, 43, -5924602544788378672, '\x01030380a0800240c1c0800407040310e0fffffbffbf3f2080e497d01200012020150197ba9394fbae168e');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (6, 6, 0, 1767225600, 1767312000, 9110537334933415618, 1767225600, 1767225600, 1, 9, 1, 15, 639267741075389703, '\x01010468240209e935286341f26e44');
INSERT INTO public.series OVERRIDING SYSTEM VALUE VALUES (1, 'aa11', '\x', 0, '\x');
INSERT INTO public.series OVERRIDING SYSTEM VALUE VALUES (2, 'aa11', '\x7a6f6e653d61', 0, '\x');
INSERT INTO public.series OVERRIDING SYSTEM VALUE VALUES (6, 'bb22', '\x', 1, '\x6379636c6573');
INSERT INTO public.tokens VALUES ('\xd14d0c21b6256448f486f7096e794654', -8876431127219566093, 1798898408);
SELECT pg_catalog.setval('public.runs_id_seq', 6, true);
SELECT pg_catalog.setval('public.series_id_seq', 6, true);
ALTER TABLE ONLY public.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (binary_id, role, start);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (binary_id, role);
ALTER TABLE ONLY public.imports
    ADD CONSTRAINT imports_pkey PRIMARY KEY (binary_id, source);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT series_binary_id_labels_kind_event_key UNIQUE (binary_id, labels, kind, event);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT series_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (token);
CREATE INDEX runs_by_series ON public.runs USING btree (series, since);
CREATE INDEX tokens_by_age ON public.tokens USING btree (added);
ALTER TABLE ONLY public.chunks
    ADD CONSTRAINT chunks_binary_id_role_fkey FOREIGN KEY (binary_id, role) REFERENCES public.files(binary_id, role) ON DELETE CASCADE;
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_series_fkey FOREIGN KEY (series) REFERENCES public.series(id);

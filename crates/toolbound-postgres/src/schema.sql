-- Version 1. Never edit this file; add a migration to `schema.rs`.
--
-- JSON is kept as text, since `jsonb` cannot hold the null character.

-- A row is a lease. It is deleted once it has expired, and its id is never used again.
CREATE TABLE toolbound_replicas (
    id               text PRIMARY KEY,
    -- The `application_name` of the replica's connections.
    process          text NOT NULL,
    renewed_at       timestamptz NOT NULL,
    expires_at       timestamptz NOT NULL,
    -- The latest `toolbound_revocations.sequence` that it obeys.
    seen_revocation  bigint NOT NULL
);

-- What one replica has sent to another. A row is deleted when it is read.
CREATE UNLOGGED TABLE toolbound_messages (
    sequence    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recipient   text NOT NULL REFERENCES toolbound_replicas ON DELETE CASCADE,
    expires_at  timestamptz NOT NULL,
    body        text NOT NULL
);

CREATE TABLE toolbound_jobs (
    sequence          bigint GENERATED ALWAYS AS IDENTITY,
    id                text PRIMARY KEY,
    owner             text NOT NULL,
    tool              text NOT NULL,
    -- Only a replica with this workspace, and with the key that has this fingerprint, may run the job.
    -- The fingerprint is empty for a caller without a token.
    workspace         bytea NOT NULL,
    key_fingerprint   text NOT NULL,
    -- The lease under which the job is held. It is null while the job waits in the shared queue.
    replica           text,
    -- What another replica needs in order to run the job. It is erased when the job ends.
    request           text,
    is_interactive    boolean NOT NULL,
    is_started        boolean NOT NULL,
    is_finished       boolean NOT NULL DEFAULT false,
    cancel_requested  boolean NOT NULL DEFAULT false,
    created_at        timestamptz NOT NULL DEFAULT now(),
    updated_at        timestamptz NOT NULL DEFAULT now(),
    result            text NOT NULL
);
CREATE INDEX ON toolbound_jobs (replica, sequence) WHERE NOT is_finished;
CREATE INDEX ON toolbound_jobs (updated_at) WHERE is_finished;
CREATE INDEX ON toolbound_jobs (owner, updated_at);

CREATE TABLE toolbound_audit (
    sequence  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Lets a writer send a record again when it cannot tell whether the first attempt arrived.
    digest    bytea NOT NULL UNIQUE,
    record    text NOT NULL
);

CREATE TABLE toolbound_outputs (
    id            text PRIMARY KEY,
    owner         text NOT NULL,
    size          bigint NOT NULL DEFAULT 0,
    is_published  boolean NOT NULL DEFAULT false,
    gap           text,
    written_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE toolbound_output_pieces (
    output  text REFERENCES toolbound_outputs ON DELETE CASCADE,
    start   bigint,
    bytes   bytea NOT NULL,
    PRIMARY KEY (output, start)
);

CREATE TABLE toolbound_tokens (
    sequence    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- What the token grants. The token itself is never stored.
    claims      text NOT NULL,
    expires_ms  bigint NOT NULL
);

CREATE TABLE toolbound_revocations (
    token_id    text PRIMARY KEY,
    sequence    bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    ends_calls  boolean NOT NULL
);

CREATE TABLE toolbound_approvals (
    id          text PRIMARY KEY,
    process     text NOT NULL,
    -- The lease with which the question ends, unless a command has asked it.
    replica     text REFERENCES toolbound_replicas ON DELETE CASCADE,
    asked_at    timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz NOT NULL,
    question    text NOT NULL,
    answer      text
);

-- The objects of `toolbound-changes`, in that crate's own formats.
CREATE TABLE toolbound_changes (
    workspace   bytea,
    kind        text,
    name        text,
    bytes       bytea NOT NULL,
    written_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace, kind, name)
);

-- PL/pgSQL keeps the plan from one call to the next, which a function in plain SQL does not.
CREATE FUNCTION toolbound_record(records text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO toolbound_audit (digest, record)
    SELECT substr(sha256(convert_to(record, 'UTF8')), 1, 16), record FROM unnest(records) AS record
    ON CONFLICT DO NOTHING;
END
$$;

-- Gives null, or which bound of the shared queue has left no room for the job.
CREATE FUNCTION toolbound_add_job(
    new_id text, new_owner text, new_tool text, new_replica text, new_request text,
    interactive boolean, started boolean, new_result text, records text[],
    most_queued bigint, most_queued_of_owner bigint, most_stored bigint, retention_seconds float8,
    new_workspace bytea, new_key_fingerprint text
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    queued bigint;
    queued_of_owner bigint;
    excess bigint;
BEGIN
    IF new_replica IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('toolbound'), hashtext('queue'));
    END IF;
    IF EXISTS (SELECT FROM toolbound_jobs WHERE id = new_id) THEN
        RETURN NULL;
    END IF;
    IF new_replica IS NULL THEN
        SELECT count(*), count(*) FILTER (WHERE owner = new_owner) INTO queued, queued_of_owner
        FROM toolbound_jobs WHERE replica IS NULL AND NOT is_finished AND workspace = new_workspace;
        IF queued >= most_queued THEN
            RETURN 'total';
        ELSIF queued_of_owner >= most_queued_of_owner THEN
            RETURN 'share';
        END IF;
        PERFORM pg_notify('toolbound_queue', '');
    END IF;
    INSERT INTO toolbound_jobs (
        id, owner, tool, workspace, key_fingerprint, replica, request, is_interactive, is_started, result)
    VALUES (
        new_id, new_owner, new_tool, new_workspace, new_key_fingerprint, new_replica, new_request,
        interactive, started, new_result);
    PERFORM toolbound_record(records);

    -- One remover at a time is enough, and two could deadlock.
    IF pg_try_advisory_xact_lock(hashtext('toolbound'), hashtext('old jobs')) THEN
        DELETE FROM toolbound_jobs
        WHERE is_finished AND updated_at < now() - make_interval(secs => retention_seconds);
        SELECT count(*) - most_stored INTO excess FROM toolbound_jobs;
        IF excess > 0 THEN
            DELETE FROM toolbound_jobs WHERE id IN (
                SELECT id FROM toolbound_jobs WHERE is_finished AND owner = (
                    SELECT owner FROM toolbound_jobs WHERE is_finished
                    GROUP BY owner ORDER BY count(*) DESC, min(updated_at) LIMIT 1)
                ORDER BY updated_at LIMIT excess);
        END IF;
    END IF;
    RETURN NULL;
END $$;

-- The owner who has the most loses their oldest output first.
CREATE FUNCTION toolbound_trim_outputs(most_bytes bigint, most_outputs bigint, retention_seconds float8)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bytes bigint;
    outputs bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('toolbound'), hashtext('outputs'));
    DELETE FROM toolbound_outputs WHERE written_at < now() - make_interval(secs => retention_seconds);
    LOOP
        SELECT coalesce(sum(size), 0), count(*) INTO bytes, outputs FROM toolbound_outputs;
        EXIT WHEN bytes <= most_bytes AND outputs <= most_outputs;
        DELETE FROM toolbound_outputs WHERE id = (
            SELECT id FROM toolbound_outputs WHERE owner = (
                SELECT owner FROM toolbound_outputs GROUP BY owner
                ORDER BY CASE WHEN bytes > most_bytes THEN sum(size) ELSE count(*) END DESC, min(written_at)
                LIMIT 1)
            ORDER BY is_published DESC, written_at LIMIT 1);
    END LOOP;
END $$;

-- Revocations take turns, so that they are committed in the order of their `sequence`.
CREATE FUNCTION toolbound_revoke(token_ids text[], end_calls boolean) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('toolbound'), hashtext('revocations'));
    INSERT INTO toolbound_revocations (token_id, ends_calls)
    SELECT DISTINCT token_id, end_calls FROM unnest(token_ids) AS token_id
    ON CONFLICT (token_id) DO UPDATE SET ends_calls = true, sequence = DEFAULT
    WHERE end_calls AND NOT toolbound_revocations.ends_calls;
    PERFORM pg_notify('toolbound_revocations', '');
    RETURN (SELECT coalesce(max(sequence), 0) FROM toolbound_revocations);
END $$;

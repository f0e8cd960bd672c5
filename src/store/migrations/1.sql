-- Only BIGINT, TEXT and BYTEA, so that one schema serves SQLite and PostgreSQL. Times are milliseconds since 1970.

CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    -- The store's version when the request was made, which orders requests without a clock.
    position BIGINT NOT NULL,
    digest TEXT NOT NULL,
    caller TEXT NOT NULL,
    status TEXT NOT NULL,
    terms TEXT NOT NULL,
    votes TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    masked_call TEXT NOT NULL,
    -- Only while the request is pending, and only if it differs from masked_call.
    secret_call TEXT,
    -- The store's version when the request last changed.
    changed BIGINT NOT NULL
);
CREATE INDEX requests_by_change ON requests (changed);
CREATE UNIQUE INDEX requests_by_position ON requests (position);
CREATE INDEX requests_by_digest ON requests (digest, position);
CREATE INDEX requests_by_status ON requests (status, expires_at);

CREATE TABLE grants (
    request TEXT PRIMARY KEY,
    vote TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX grants_by_time ON grants (expires_at);

CREATE TABLE continuations (
    digest TEXT NOT NULL,
    request TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (digest, request)
);

CREATE TABLE tasks (
    server TEXT NOT NULL,
    task TEXT NOT NULL,
    caller TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (server, task, caller)
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    claims TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX tokens_by_revocation ON tokens (revoked_at);

CREATE TABLE checkpoints (
    file TEXT PRIMARY KEY,
    signed TEXT NOT NULL
);

CREATE TABLE refusals (
    server TEXT NOT NULL,
    client TEXT NOT NULL,
    refused_at BIGINT NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (server, client)
);

CREATE TABLE marks (
    caller TEXT NOT NULL,
    name TEXT NOT NULL,
    server TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (caller, name)
);

-- One row for each call that still counts against a rate.
CREATE TABLE uses (
    counter TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX uses_by_counter ON uses (counter, expires_at);
CREATE INDEX uses_by_time ON uses (expires_at);

CREATE TABLE stops (
    target TEXT PRIMARY KEY,
    stop TEXT NOT NULL
);

CREATE TABLE pairings (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    -- Each is empty until it is given.
    claim TEXT NOT NULL,
    answer TEXT NOT NULL
);

-- The ledger's files as replicas have shipped them: each is its pieces, in the order of `start`.
CREATE TABLE ledger_files (
    file TEXT PRIMARY KEY,
    bytes BIGINT NOT NULL,
    written_at BIGINT NOT NULL
);
CREATE TABLE ledger_pieces (
    file TEXT NOT NULL,
    start BIGINT NOT NULL,
    piece BYTEA NOT NULL,
    PRIMARY KEY (file, start)
);

-- A new SQLite database, as the migrations up to the revision on the last line leave it. Later ones still follow.
-- Running this spares a first scan the import of Alembic, and the work of five migrations.

CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE alert_receiver (
    watch VARCHAR NOT NULL,
    receiver VARCHAR NOT NULL,
    destination JSON NOT NULL,
    delivered_at DATETIME,
    cause VARCHAR,
    permanent BOOLEAN NOT NULL,
    next_try DATETIME,
    PRIMARY KEY (watch, receiver)
);
CREATE TABLE alert_thread (
    incident_id INTEGER NOT NULL,
    receiver VARCHAR NOT NULL,
    "key" VARCHAR NOT NULL,
    episode INTEGER NOT NULL,
    address VARCHAR,
    channel_id VARCHAR,
    ref VARCHAR,
    url VARCHAR,
    shown VARCHAR,
    PRIMARY KEY (incident_id, receiver),
    FOREIGN KEY(incident_id) REFERENCES incident (id) ON DELETE CASCADE
);
CREATE TABLE "alert_watch" (
    watch VARCHAR NOT NULL,
    waiting JSON NOT NULL,
    config_path VARCHAR,
    PRIMARY KEY (watch)
);
CREATE TABLE cell_night (
    watch VARCHAR NOT NULL,
    cell VARCHAR NOT NULL,
    night DATE NOT NULL,
    version VARCHAR,
    size BIGINT,
    verdict VARCHAR, health VARCHAR,
    PRIMARY KEY (watch, cell, night)
);
CREATE INDEX cell_night_by_night ON cell_night (watch, night);
CREATE TABLE file_fact (
    "key" VARCHAR NOT NULL,
    content BLOB NOT NULL,
    used_at DATETIME NOT NULL,
    PRIMARY KEY ("key")
);
CREATE INDEX ix_file_fact_used_at ON file_fact (used_at);
CREATE TABLE finding_span (
    id INTEGER NOT NULL,
    watch VARCHAR NOT NULL,
    "check" VARCHAR NOT NULL,
    package VARCHAR,
    started_at DATETIME NOT NULL,
    ended_at DATETIME,
    finding JSON NOT NULL, end_reason VARCHAR,
    PRIMARY KEY (id)
);
CREATE INDEX finding_span_by_end ON finding_span (watch, ended_at);
CREATE TABLE incident (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    uid VARCHAR NOT NULL,
    watch VARCHAR NOT NULL,
    "check" VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    severity VARCHAR NOT NULL,
    title VARCHAR NOT NULL,
    started_at DATETIME NOT NULL,
    opened_at DATETIME NOT NULL,
    closed_at DATETIME,
    updated_at DATETIME NOT NULL,
    findings JSON NOT NULL,
    cells JSON NOT NULL,
    course JSON NOT NULL
);
CREATE INDEX incident_by_end ON incident (watch, closed_at);
CREATE TABLE incident_event (
    id INTEGER NOT NULL,
    incident_id INTEGER NOT NULL,
    time DATETIME NOT NULL,
    kind VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(incident_id) REFERENCES incident (id) ON DELETE CASCADE
);
CREATE INDEX incident_event_by_incident ON incident_event (incident_id);
CREATE TABLE latest_scan (
    watch VARCHAR NOT NULL,
    scanned_at DATETIME NOT NULL,
    report BLOB NOT NULL,
    PRIMARY KEY (watch)
);
CREATE TABLE mute (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "check" VARCHAR NOT NULL,
    watch VARCHAR,
    package VARCHAR,
    cells JSON NOT NULL,
    reason VARCHAR NOT NULL,
    created_by VARCHAR NOT NULL,
    created_at DATETIME NOT NULL,
    expires_at DATETIME NOT NULL,
    removed_at DATETIME
);
CREATE TABLE night_report (
    watch VARCHAR NOT NULL,
    night DATE NOT NULL,
    scan_digest VARCHAR NOT NULL,
    report BLOB NOT NULL,
    PRIMARY KEY (watch, night)
);
CREATE TABLE outbox (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    watch VARCHAR NOT NULL,
    receiver VARCHAR NOT NULL,
    incident_id INTEGER,
    kind VARCHAR NOT NULL,
    "key" VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    created_at DATETIME NOT NULL,
    tried_at DATETIME,
    failures INTEGER NOT NULL,
    cause VARCHAR,
    permanent BOOLEAN NOT NULL,
    throttled BOOLEAN NOT NULL,
    next_try DATETIME,
    FOREIGN KEY(incident_id) REFERENCES incident (id) ON DELETE CASCADE
);
CREATE TABLE remembered (
    id INTEGER NOT NULL,
    watch VARCHAR NOT NULL,
    section VARCHAR NOT NULL,
    "key" VARCHAR NOT NULL,
    value VARCHAR NOT NULL,
    started_at DATETIME NOT NULL,
    ended_at DATETIME,
    PRIMARY KEY (id)
);
CREATE INDEX remembered_by_end ON remembered (watch, ended_at);
INSERT INTO alembic_version VALUES ('0005');

-- What the service and the reader may do. Run it with psql, as onrecord_owner, after every
-- `onrecord migrate` and pg_restore: new tables start with no privileges.
\set ON_ERROR_STOP on

BEGIN;
REVOKE ALL ON ALL TABLES IN SCHEMA public FROM onrecord_service, onrecord_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO onrecord_service, onrecord_reader;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO onrecord_reader;

-- Projections, the job queue and working state hold no facts, and change freely.
GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO onrecord_service;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO onrecord_service;

-- The record only grows. Erasure deletes parts, and a trigger refuses any other deletion.
REVOKE INSERT, UPDATE, DELETE ON events, parts, head, tree, signer, attestations, reads,
    ledger_revision FROM onrecord_service;
GRANT INSERT ON events, parts, tree, signer, attestations, reads TO onrecord_service;
GRANT DELETE ON parts TO onrecord_service;
GRANT UPDATE ON head TO onrecord_service;
COMMIT;

-- What the service and the reader may do. Run it with psql, as onrecord_owner, after every
-- `onrecord migrate`, new workspace and pg_restore: new tables start with no privileges.
\set ON_ERROR_STOP on

DO $$
DECLARE
    ledger text;
BEGIN
FOR ledger IN
    SELECT 'public' UNION ALL SELECT quote_ident('onrecord_' || name) FROM public.workspaces
LOOP
    PERFORM set_config('search_path', ledger, true);
    EXECUTE format($grants$
        GRANT USAGE ON SCHEMA %1$s TO onrecord_service, onrecord_reader;
        REVOKE ALL ON ALL TABLES IN SCHEMA %1$s FROM onrecord_service, onrecord_reader;
        GRANT SELECT ON ALL TABLES IN SCHEMA %1$s TO onrecord_service, onrecord_reader;
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA %1$s TO onrecord_reader;

        -- Projections, the job queue and working state hold no facts, and change freely.
        GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %1$s TO onrecord_service;
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA %1$s TO onrecord_service;
    $grants$, ledger);

    -- The record only grows. Erasure deletes parts, and a trigger refuses any other deletion.
    REVOKE INSERT, UPDATE, DELETE ON events, parts, head, tree, signer, attestations, reads,
        ledger_revision FROM onrecord_service;
    GRANT INSERT ON events, parts, tree, signer, attestations, reads TO onrecord_service;
    GRANT DELETE ON parts TO onrecord_service;
    GRANT UPDATE ON head TO onrecord_service;
END LOOP;
END $$;

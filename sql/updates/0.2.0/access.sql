ALTER TABLE vector_internal.tenant_readers ADD role_id oid;
ALTER TABLE vector_internal.tenant_managers ADD role_id oid;
UPDATE vector_internal.tenant_readers SET role_id = (SELECT r.oid FROM pg_roles r WHERE r.rolname = role);
UPDATE vector_internal.tenant_managers SET role_id = (SELECT r.oid FROM pg_roles r WHERE r.rolname = role);

CREATE TABLE vector_internal.tenant_readers (
    role name NOT NULL,
    tenant text NOT NULL,
    role_id oid,                                -- see identify_role()
    PRIMARY KEY (role, tenant)
);

CREATE TABLE vector_internal.tenant_managers (
    role name NOT NULL,
    tenant text NOT NULL,
    role_id oid,                                -- see identify_role()
    PRIMARY KEY (role, tenant)
);

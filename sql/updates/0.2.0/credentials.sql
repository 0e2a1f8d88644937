ALTER TYPE vector_internal.portal_endpoint ADD ATTRIBUTE oauth2_param_names text[], ADD ATTRIBUTE oauth2_header text;

-- A client certificate expires with the first of its chain.
UPDATE vector_internal.endpoints e
SET tls_expires_at = (SELECT min((vector_internal.certificate_validity(block))[2])
                      FROM unnest(vector_internal.pem_blocks('certificate', e.tls_certificate, 'CERTIFICATE')) block)
WHERE e.tls_certificate LIKE '%BEGIN%BEGIN%';

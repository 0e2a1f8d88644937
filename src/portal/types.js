// What the API answers, as far as the page reads it.  /api/openapi.json has the whole.

/**
 * @typedef {{name: string, logo: ?string, accent: ?string, help_url: ?string}} Brand
 *
 * @typedef {{
 *   tenant: ?string, name: ?string, time_zone?: ?string, operator: boolean, read_only: boolean, paused_until: ?string,
 *   pause_reason?: ?string, rate_limit?: ?number, limit_reason?: ?string,
 *   schemes?: string[]
 * }} Session
 *
 * @typedef {{
 *   id: string, url: string, description: ?string, event_types: ?string[], created_at: string,
 *   enabled: boolean, disabled_reason: ?string, paused_until: ?string, signing: string, header_prefix: string,
 *   header_names: string[], filter: ?string, format: ?string, template: ?string, content_type: ?string,
 *   user_agent: ?string, type_header: ?string, signature_scheme: ?string, signature_header: ?string,
 *   signature_options: ?string, oauth2_token_url: ?string, oauth2_client_id: ?string, oauth2_scope: ?string,
 *   oauth2_param_names: string[], oauth2_header: ?string,
 *   oauth2_audience: ?string, oauth2_send_as: ?string, tls_expires_at: ?string, tls_ca: boolean,
 *   rate_limit: ?number, status: string, circuit: string, attempts: number, failed_attempts: number,
 *   credentials: ?boolean, previous_secret_until: ?string, paused_by: ?string, pause_reason: ?string,
 *   unavailable_since: ?string,
 *   disabled_by: ?string, disable_note: ?string, failing_since: ?string, missed: number, oldest_missed_at: ?string,
 *   retrying: number, next_attempt_at: ?string, catching_up: boolean,
 *   last_attempt_at: ?string, last_error: ?string, pending: number, labels: import("./labels.js").Labels
 * }} Endpoint
 *
 * @typedef {{
 *   message_id: string, created_at: string, event_type: string, status: string, deliveries: number,
 *   succeeded: number, preview: ?string, labels: import("./labels.js").Labels
 * }} LogEntry
 *
 * @typedef {{
 *   attempt: number, attempted_at: string, duration_ms: number, success: boolean, status_code: ?number,
 *   error: ?string, response_body: ?string
 * }} Attempt
 *
 * @typedef {{
 *   id: string, endpoint_id: string, url: string, can_retry: boolean, status: string, next_attempt_at: ?string,
 *   held_reason: ?string, last_error: ?string, attempts: Attempt[]
 * }} Delivery
 *
 * @typedef {{
 *   id: string, created_at: string, event_type: string, idempotency_key: ?string, ordering_key: ?string,
 *   retracted_at: ?string, deliveries: Delivery[], labels: import("./labels.js").Labels
 * }} Message
 *
 * @typedef {{
 *   message_id: ?string, created_at: string, event_type: string, payload_start: string, passes: boolean,
 *   body: ?string, body_bytes: number, error: ?string
 * }} Preview
 *
 * @typedef {{name: string, description: ?string, schema: ?string, example: ?string, deprecated: boolean}} EventType
 *
 * @typedef {{at: string, attempts: number, failed: number}} Bar
 * @typedef {{bars: Bar[], hours: number}} Chart
 *
 * @typedef {{tenant: ?string, name: ?string, rate_limit: ?number}} Usage
 * @typedef {Usage & {status: string, attempts: number, failed_attempts: number, last_error: ?string}} Tenant
 *
 * @typedef {{
 *   matched: number, truncated: boolean, disabled?: number, as_of: string, tenant_count: number,
 *   tenants: (Usage & {count: number})[]
 * }} Count
 *
 * @typedef {{
 *   id: string, tenant: ?string, actor: ?string, read_only: boolean, created_at: ?string, expires_at: string
 * }} Token
 *
 * @typedef {{
 *   attempts: number, success_rate: ?number, p95_ms: ?number, pending: number, oldest_due_at: ?string,
 *   open_circuits: number, dead_letters: number, missed: number
 * }} Overview
 *
 * @typedef {{endpoint_id: string, tenant: ?string, url: ?string, is_endpoint: boolean}} Destination
 * @typedef {Destination & {oldest_due_at: ?string}} Backlog
 * @typedef {Destination & {state: string, failures: number, retry_at: ?string}} Circuit
 *
 * @typedef {{
 *   message_id: string, tenant: ?string, event_type: ?string, is_webhook: boolean, destination: ?string,
 *   failure_reason: ?string, total_attempts: number, created_at: string
 * }} DeadLetter
 *
 * @typedef {{
 *   pid: number, kind: string, state: string, started_at: string, heartbeat_at: ?string, in_flight: ?number,
 *   last_error: ?string, is_stalled: boolean, wanted: number
 * }} Worker
 *
 * @typedef {{item: string, ok: boolean, detail: string, hint: ?string}} Finding
 * @typedef {Destination & {at: string, role: string, actor: ?string, action: string, details: object}} AuditRow
 */

/**
 * @template Row
 * @typedef {{data: Row[], next?: ?string, searched_to?: ?string}} Page
 */

export {};

// An endpoint's advanced options: each shows how it is set, and opens a dialog.

import { Refusal, send, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, time } from "./format.js";
import { ask, choiceField, jsonField, save, textField } from "./forms.js";
import { livePreview } from "./preview.js";
import { actionButton, changed } from "./region.js";
import { button } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/**
 * @typedef {object} Option
 * @property {string} name its route below the endpoint, and its name in reset
 * @property {string} title
 * @property {string} purpose
 * @property {(endpoint: Endpoint) => import("./dom.js").Content} shown nothing while it is not set
 * @property {(endpoint: Endpoint) => import("./forms.js").Field[]} fields
 */

const FORMATS = [["json", "JSON"], ["form", "Form fields"], ["cloudevents", "CloudEvents"], ["slack", "Slack"],
  ["teams", "Microsoft Teams"], ["discord", "Discord"]];

/** Every request has the standard signature already. */
const schemes = () => (session.schemes ?? []).map((name) => [name.toLowerCase(), name]).slice(1);

/** @param {string[][]} choices @param {?string} value */
function labelOf(choices, value) {
  return choices.find(([each]) => each === value)?.[1] ?? value;
}

/** @param {string} name @param {string} label @param {string} kind @param {string} [help] */
function pemField(name, label, kind, help) {
  return textField(name, label, { rows: 3, placeholder: `-----BEGIN ${kind}-----`, help });
}

/** @param {?string} isSet */
const secretOptions = (isSet) => ({ type: "password", placeholder: isSet ? "Unchanged" : "" });

/** The header and the options belong to one scheme, so choosing another empties them. @param {Endpoint} e */
function signatureFields(e) {
  const scheme = choiceField("scheme", "Scheme", schemes(), { value: e.signature_scheme });
  const details = [
    textField("header", "Header", { value: e.signature_header, help: "For a custom scheme." }),
    jsonField("options", "Options", e.signature_options,
      { placeholder: '{"signs": "{timestamp}.{body}", "encoding": "hex"}', help: "For a custom scheme." }),
  ];
  scheme.element.addEventListener("change", () => {
    for (const { element } of details) Object.assign(element.querySelector("input, textarea") ?? {}, { value: "" });
  });
  return [scheme, textField("secret", "Secret", secretOptions(e.signature_scheme)), ...details];
}

/** @type {Option[]} */
const OPTIONS = [
  {
    name: "filter",
    title: "Filter",
    purpose: "Receive only the events whose payload meets a condition.",
    shown: (e) => e.filter && h("code", "", e.filter),
    fields: (e) => [textField("filter", "Condition", {
      value: e.filter, rows: 2, placeholder: '$.total > 100 && $.currency == "EUR"',
      help: "An SQL/JSON path. It starts at the payload: $.total, not $.data.total.",
    })],
  },
  {
    name: "headers",
    title: "Headers",
    purpose: "Add headers to each request, such as an API key. Their values are never shown again.",
    shown: (e) => (e.header_names.length ? e.header_names.map((name) => headerChip(e, name)) : null),
    fields: () => [textField("name", "Name", { placeholder: "X-Api-Key" }), textField("value", "Value")],
  },
  {
    name: "format",
    title: "Format",
    purpose: "Shape the body for a chat channel, or for a service that expects its own fields.",
    shown: (e) => [(e.format ?? "json") !== "json" && labelOf(FORMATS, e.format), e.template != null && "Template",
      e.content_type, e.user_agent, e.type_header].filter(Boolean).join(DOT) || null,
    fields: (e) => [
      choiceField("format", "Format", FORMATS, { value: e.format }),
      jsonField("template", "Template", e.template, {
        placeholder: '{"text": "Paid: {{$.data.total}}"}',
        help: "A path starts at the envelope: $.id, $.type, $.timestamp, $.tenant, and $.data for the payload.",
      }),
      textField("content_type", "Content type", { value: e.content_type, placeholder: "Optional" }),
      textField("user_agent", "User agent", { value: e.user_agent, placeholder: "Optional" }),
      textField("type_header", "Header for the event type", { value: e.type_header, placeholder: "Optional" }),
    ],
  },
  {
    name: "signature",
    title: "Extra signature",
    purpose: "Also sign in another service's way, for a receiver that already verifies that.",
    shown: (e) => labelOf(schemes(), e.signature_scheme),
    fields: signatureFields,
  },
  {
    name: "oauth2",
    title: "OAuth2",
    purpose: "Fetch a token with client credentials, and send it with each request.",
    shown: (e) => e.oauth2_token_url && `${e.oauth2_client_id} at ${e.oauth2_token_url}`,
    fields: (e) => [
      textField("token_url", "Token URL", { value: e.oauth2_token_url, type: "url" }),
      textField("client_id", "Client ID", { value: e.oauth2_client_id }),
      textField("client_secret", "Client secret", secretOptions(e.oauth2_client_id)),
      textField("scope", "Scope", { value: e.oauth2_scope, placeholder: "Optional" }),
      textField("audience", "Audience", { value: e.oauth2_audience, placeholder: "Optional" }),
      choiceField("send_as", "Send the credentials", [["basic", "In a Basic header"], ["form", "As form fields"]],
        { value: e.oauth2_send_as }),
      jsonField("params", "Further form fields", null, {
        placeholder: '{"resource": "https://api.example.com"}',
        help: e.oauth2_param_names.length
          ? `Now: ${e.oauth2_param_names.join(", ")}. Leave this empty to keep them, or enter {} for none.`
          : "Optional. Their values are never shown again.",
      }),
      textField("header", "Header for the token", { value: e.oauth2_header, placeholder: "Authorization" }),
    ],
  },
  {
    name: "tls",
    title: "Client certificate",
    purpose: "Present a certificate to a server that asks for one, or trust an authority of your own.",
    shown: (e) => (e.tls_expires_at ? ["Expires ", time(e.tls_expires_at)] : e.tls_ca ? "Your own authority" : null),
    fields: () => [
      pemField("certificate", "Certificate", "CERTIFICATE"),
      pemField("key", "Private key", "PRIVATE KEY"),
      pemField("ca", "Certificate authority", "CERTIFICATE", "Optional: the issuer of your server's certificate."),
    ],
  },
];

/** @param {Endpoint} endpoint @param {string} name */
function headerChip({ id }, name) {
  const drop = () => send("PUT", `/endpoints/${id}/headers`, { name, value: null }).then(() => "Header removed.");
  const label = ["\u00d7", h("span", "hidden", ` Remove ${name}`)];
  return h("code", "chip", name, !session.read_only && actionButton(label, drop, "quiet"));
}

/** @param {Endpoint} endpoint @param {Option} option */
function edit(endpoint, { name, title, purpose, fields, shown }) {
  const path = `/endpoints/${endpoint.id}`;
  const all = fields(endpoint);
  ask(title, purpose, all, "Save", async (values, changes) => {
    // To the API, a header without a value is one to remove.
    if (name === "headers" && !values.value) throw new Refusal({ message: "this field is required", field: "value" });
    const isNew = name === "headers" || !shown(endpoint);
    await (name === "filter" ? save("PATCH", path, changes)
      : save("PUT", `${path}/${name}`, isNew && name !== "format" ? values : changes));
  }, "primary", (name === "filter" || name === "format") && livePreview(endpoint.id, name, all));
}

/** @param {Endpoint} endpoint @param {Option} option */
function reset({ id }, { name, title }) {
  ask(`${title}: remove?`, "Requests go out without it from now on.", [], "Remove",
    () => send("PATCH", `/endpoints/${id}`, { reset: [name] }).then(() => changed("Removed.")), "danger");
}

/** @param {Endpoint} endpoint @param {Option} option */
function row(endpoint, option) {
  const shown = option.shown(endpoint);
  const isList = option.name === "headers";
  const label = (/** @type {string} */ verb) => [verb, h("span", "hidden", ` ${option.title}`)];
  return h("div", { class: "option", "data-key": option.name },
    h("div", "grow", h("h2", "", option.title), h("p", "muted", option.purpose), shown && h("p", "value", shown)),
    !session.read_only && h("div", "row",
      shown && !isList && button(label("Remove"), () => reset(endpoint, option)),
      button(label(isList ? "Add" : shown ? "Change" : "Set up"), () => edit(endpoint, option))));
}

/** @param {Endpoint} endpoint */
export function advancedOptions(endpoint) {
  return h("div", "card", OPTIONS.map((option) => row(endpoint, option)));
}

// Brings webhooks to a machine that has no public URL. It polls an endpoint, posts each request to a local URL
// exactly as it was signed, and reports the answer. It needs Node.js 20 or later, and nothing else.

import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{delivery_id: string, headers: Record<string, string>, body: string}} Delivery */
/** @typedef {{ack: string[], failed: Record<string, string>}} Report */

const USAGE = "usage: WEBHOOK_SECRET=whsec_... node listen.mjs POLL_URL LOCAL_URL";

// A batch is posted all at once, and has time to be reported within its lease of 30 seconds.
const BATCH = 16;
const ANSWER_MS = 15000;
const RESTART_MS = 5000;
const PAUSE_MS = 1000;
const MAX_PAUSE_MS = 8000;

/** @param {string} line */
function say(line) {
  console.log(`${new Date().toTimeString().slice(0, 8)} ${line.replace(/\p{C}/gu, " ")}`);
}

/** @param {string} message @returns {never} */
function quit(message) {
  console.error(message);
  process.exit(1);
}

let lastState = "";

/** Says how things stand, whenever that changes. @param {string} state */
function announce(state) {
  if (state !== lastState) say((lastState = state));
}

/** @param {any} error @returns {string} */
function describe(error) {
  const cause = error.cause ?? error;
  return cause.name === "TimeoutError" ? "no answer in time" : cause.code ?? cause.message;
}

/** A bare port, or an address without a scheme, is on this machine. @param {string} text */
function parseUrl(text) {
  const full = /^\d+(\/|$)/.test(text) ? `http://localhost:${text}` : text.includes("://") ? text : `http://${text}`;
  if (!URL.canParse(full) || !/^https?:/i.test(full)) quit(`"${text}" is not an http or https URL\n${USAGE}`);
  return new URL(full);
}

function readArguments() {
  const given = process.argv.slice(2).map((argument) => argument.trim());
  const secret = process.env.WEBHOOK_SECRET?.trim();
  if (given.some((argument) => /^(\S+=)?wh(sec|sk)_/.test(argument))) {
    quit(`Other users can see a program's arguments, so the secret goes in the environment.\n${USAGE}`);
  }
  if (given.length !== 2 || !secret) quit(USAGE);
  if (!/^[!-~]+$/.test(secret)) quit("WEBHOOK_SECRET holds a character that no secret has. Copy it again.");
  if (!/^https?:\/\/.*\/poll\/?$/i.test(given[0])) quit(`POLL_URL must end in /api/endpoints/ID/poll\n${USAGE}`);
  return { secret, source: parseUrl(given[0]), target: parseUrl(given[1]) };
}

const { secret, source, target } = readArguments();
const stopping = new AbortController();

/** @param {number} milliseconds */
function pause(milliseconds) {
  return sleep(milliseconds, null, { signal: stopping.signal }).catch(() => null);
}

/** Not by fetch(), which adds headers of its own. @param {Delivery} delivery @returns {Promise<number>} */
async function post({ headers, body }) {
  const asBytes = Object.entries(headers).map(([name, value]) => [name, Buffer.from(value).toString("latin1")]);
  const request = (target.protocol === "https:" ? https : http).request(target,
    { method: "POST", headers: Object.fromEntries(asBytes), agent: false, signal: AbortSignal.timeout(ANSWER_MS) });
  request.on("error", () => null).end(Buffer.from(body));
  const [response] = await once(request, "response");
  response.on("error", () => null).resume();
  return response.statusCode;
}

/** A server that restarts on each edit refuses connections for a moment. @param {Delivery} delivery */
async function postPatiently(delivery) {
  for (const until = Date.now() + RESTART_MS; ; await sleep(100)) {
    try {
      return `HTTP ${await post(delivery)}`;
    } catch (error) {
      if (describe(error) !== "ECONNREFUSED" || Date.now() > until) return describe(error);
    }
  }
}

/** @param {Delivery} delivery */
function label({ delivery_id, headers, body }) {
  const id = Object.keys(headers).find((name) => name.endsWith("-id") && `${name.slice(0, -2)}timestamp` in headers);
  const type = /"type": ?"([\w.-]{1,100})"/.exec(body.slice(0, 1000))?.[1];
  return [type, id ? headers[id] : delivery_id].filter(Boolean).join(" ");
}

/** @param {Delivery[]} deliveries @returns {Promise<Report>} */
async function forward(deliveries) {
  /** @type {Report} */
  const report = { ack: [], failed: {} };
  await Promise.all(deliveries.map(async (delivery) => {
    const outcome = await postPatiently(delivery);
    if (outcome.startsWith("HTTP 2")) report.ack.push(delivery.delivery_id);
    else report.failed[delivery.delivery_id] = outcome;
    say(`${label(delivery)} -> ${outcome}`);
  }));
  return report;
}

async function targetListens() {
  const port = Number(target.port || (target.protocol === "https:" ? 443 : 80));
  const socket = net.connect(port, target.hostname.replace(/^\[|\]$/g, ""));
  const connected = once(socket, "connect", { signal: AbortSignal.timeout(RESTART_MS) });
  return connected.then(() => true, () => false).finally(() => socket.destroy());
}

/** @param {Report} report @param {number} rows @returns {Promise<{data: Delivery[], held: ?string}>} */
async function poll(report, rows) {
  const response = await fetch(source, {
    method: "POST", redirect: "manual", signal: AbortSignal.timeout(ANSWER_MS),
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: JSON.stringify({ max_rows: rows, ...report }),
  });
  /** @type {any} */
  const answer = await response.json().catch(() => null);
  if (response.status === 401) quit(`${source.host} refused the secret. ${answer?.hint ?? ""}`);
  const held = response.headers.get("Webhook-Held");
  if (response.ok && Array.isArray(answer?.data)) return { data: answer.data, held };
  await pause(Math.min(Number(response.headers.get("Retry-After")) || 0, 60) * 1000);
  throw new Error(`HTTP ${response.status} ${answer?.message ?? "without deliveries"}`);
}

// While the local server is down nothing is fetched, so that no delivery uses up its attempts.
async function listen() {
  let report = await forward([]);
  let listens = false;
  let failures = 0;
  while (!stopping.signal.aborted) {
    listens ||= await targetListens();
    try {
      const { data, held } = await poll(report, listens ? BATCH : 0);
      failures = 0;
      announce(!listens ? `Waiting for ${target.host} to accept connections`
        : held ? `The endpoint is ${held}, and gets only tests`
          : `Ready: forwarding to ${target.origin}${target.pathname}`);
      report = await forward(data);
      listens &&= !Object.values(report.failed).includes("ECONNREFUSED");
      if (data.length === 0) await pause(PAUSE_MS);
    } catch (error) {
      announce(`Cannot poll ${source.host}: ${describe(error)}. Trying again`);
      await pause(Math.min(PAUSE_MS * 2 ** failures++, MAX_PAUSE_MS));
    }
  }
  if (report.ack.length + Object.keys(report.failed).length > 0) await poll(report, 0).catch(() => null);
}

// The first signal lets the batch finish and reports it. A second ends the program at once.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stopping.abort());
await listen();

// A webhook sender on graphile-worker: sign, post, and log every attempt.
//
// Usage: node graphile.js URL SECRET GROUP, with the database in PGHOST and the like.
// If the URL's host begins with "*", a job has a host to put there and a body, and GROUP is the key exchange.
// It obeys the lines "start" and "stop" on its input, answers each, and ends with its input.
"use strict";

const readline = require("node:readline");
const tls = require("node:tls");
const { Logger, run } = require("graphile-worker");
const pg = require("pg");
const { Webhook } = require("standardwebhooks");
const undici = require("undici");

const CONNECTIONS = 32;
const BATCH_DELAY_MS = 50;
const TUNING = {
  concurrentJobs: 250,
  localQueue: { size: 2000 },
  completeJobBatchDelay: BATCH_DELAY_MS,
  failJobBatchDelay: BATCH_DELAY_MS,
};

const url = new URL(process.argv[2]);
const signer = new Webhook(process.argv[3]);
const isFleet = url.host.startsWith("*");
const http = isFleet ? fleetAgent(process.argv[4]) : new undici.Pool(url.origin, { connections: CONNECTIONS });
const pgPool = new pg.Pool({ max: CONNECTIONS, idleTimeoutMillis: 0 });

// One TLS context and one cache of sessions for all hosts, and connections kept as long as the extension keeps them.
// Like libcurl, it knows without asking that these names are loopback.
function fleetAgent(ecdhCurve) {
  const connect = undici.buildConnector({
    secureContext: tls.createSecureContext({ ecdhCurve }),
    maxCachedSessions: 10000,
    timeout: 60000,
    lookup: (name, options, done) => done(null, [{ address: "127.0.0.1", family: 4 }]),
  });
  return new undici.Agent({ connections: CONNECTIONS, keepAliveTimeout: 120000, connect });
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

pgPool.on("error", fail);
pgPool.on("connect", (client) => client.on("error", fail));

let attempts = [];

// A job does not wait for its row, which spares graphile-worker a cost that the extension pays.
function logAttempt(row) {
  if (attempts.push(row) === 1) setTimeout(writeAttempts, BATCH_DELAY_MS);
}

function writeAttempts() {
  const values = attempts[0].map((_, column) => attempts.map((row) => row[column]));
  attempts = [];
  pgPool
    .query({
      name: "log",
      text: `INSERT INTO attempts
             SELECT job, attempt, to_timestamp(ms / 1000), duration, status
             FROM unnest($1::bigint[], $2::int[], $3::float8[], $4::real[], $5::smallint[])
                  AS a (job, attempt, ms, duration, status)`,
      values,
    })
    .catch(fail);
}

// A receiver can close a connection just as it is used again. Like the extension, go again at once.
function post(request) {
  if (!isFleet) return http.request(request);
  return http.request(request).catch(() => http.request(request));
}

async function deliver(payload, { job }) {
  const body = JSON.stringify(isFleet ? payload.body : payload);
  const id = job.id.padStart(36, "0"); // as long as a UUID
  const now = new Date();
  const started = performance.now();
  let status = null;
  try {
    const answer = await post({
      origin: isFleet ? url.origin.replace("*", payload.host) : url.origin,
      method: "POST",
      path: url.pathname,
      body,
      headers: {
        "content-type": "application/json",
        "user-agent": "graphile-worker",
        "webhook-id": id,
        "webhook-timestamp": String(Math.floor(now / 1000)),
        "webhook-signature": signer.sign(id, now, body),
      },
    });
    await answer.body.dump();
    status = answer.statusCode;
  } finally {
    logAttempt([job.id, job.attempts, now.getTime(), performance.now() - started, status]);
  }
  if (status >= 300) throw new Error(`the receiver answered ${status}`);
}

async function main() {
  const logger = new Logger(() => (level, message) => level === "error" && console.error(message));
  let runner;
  for await (const command of readline.createInterface({ input: process.stdin })) {
    if (command === "start") {
      runner = await run({ pgPool, logger, noHandleSignals: true, taskList: { deliver }, preset: { worker: TUNING } });
    } else {
      await runner.stop();
    }
    console.log("done");
  }
  process.exit(0);
}

main().catch(fail);

// Many customers' servers on one loopback port: they answer 204 after a while, and close idle connections.
//
// Usage: node fleet_receiver.js PEM_FILE GROUP IDLE_MS
//
// It prints its port. It answers each line on its input with how many requests have come so far on a new session, on a
// resumed one and on a kept connection, and with the latencies in nanoseconds noted since the last line. A request has
// a latency if it holds "sent@" and a reading of CLOCK_MONOTONIC. The program ends with its input.
"use strict";

const fs = require("node:fs");
const readline = require("node:readline");
const tls = require("node:tls");

const [pemFile, group, idleMs] = process.argv.slice(2);
const pem = fs.readFileSync(pemFile);
const counts = { fresh: 0, resumed: 0, reused: 0 };
let latencies = [];
let answers = 0;

/** From 20 to 200, evenly, and the same sequence for every sender. */
function nextDelayMs() {
  return 20 + ((answers++ * 67) % 181);
}

/** @param {string} request */
function isComplete(request) {
  const end = request.indexOf("\r\n\r\n");
  return end >= 0 && request.length >= end + 4 + Number(/content-length: *(\d+)/i.exec(request)?.[1]);
}

/** @param {tls.TLSSocket} socket */
function serve(socket) {
  let kind = socket.isSessionReused() ? "resumed" : "fresh";
  let request = "";
  socket.setEncoding("latin1").setTimeout(Number(idleMs), () => socket.destroySoon());
  socket.on("error", () => socket.destroy());
  socket.on("data", (data) => {
    request += data;
    if (!socket.writable || !isComplete(request)) return;
    const sent = /sent@(\d+)/.exec(request);
    if (sent) latencies.push(process.hrtime.bigint() - BigInt(sent[1]));
    counts[kind]++;
    kind = "reused";
    request = "";
    setTimeout(() => socket.write("HTTP/1.1 204 No Content\r\n\r\n"), nextDelayMs());
  });
}

const server = tls.createServer({ cert: pem, key: pem, ecdhCurve: group, sessionTimeout: 3600, noDelay: true }, serve);
server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () => console.log(server.address().port));

readline
  .createInterface({ input: process.stdin })
  .on("line", () => {
    console.log([...Object.values(counts), ...latencies].join(" "));
    latencies = [];
  })
  .on("close", () => process.exit(0));

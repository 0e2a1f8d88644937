// Lets the Python tests call Playwright: one line of JSON in for each call, and one out for its result.
//
// Usage: node driver.js CHROMIUM.  Object 0 is `tools`; any other that a call returns is kept, and known by its number:
// {"remote": number} passes it as an argument, and the method "get" reads a property.
"use strict";

const readline = require("node:readline");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const FLAGS = ["--disable-gpu", "--disable-quic"];
const PATIENCE_MS = 30_000;

let browser;
let complaints = [];

const tools = {
  async newPage(options) {
    const context = await browser.newContext({ locale: "en-US", viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("dialog", (dialog) => complaints.push(`a script opened a dialog: ${dialog.message()}`));
    page.on("console", (message) => {
      // The browser also reports each refusal of the API's.
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource")) {
        complaints.push(message.text());
      }
    });
    return page;
  },

  // Scripts' errors and breaches of the page's policy since the last call.
  takeComplaints() {
    const taken = complaints;
    complaints = [];
    return taken;
  },

  async accessibilityFaults(number) {
    await objects[number].evaluate(axe.source);
    const { violations } = await objects[number].evaluate(() => window.axe.run({ preload: false }));
    return violations.map(({ id, impact, nodes }) => `${impact} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  },
};
const objects = [tools];

function describe(value) {
  const isData = Object(value) !== value || Array.isArray(value) || value.constructor === Object;
  return isData ? { value: value ?? null } : { object: objects.push(value) - 1 };
}

async function main() {
  browser = await chromium.launch({ executablePath: process.argv[2], args: FLAGS });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [number, method, ...args] = JSON.parse(line, (_, value) => objects[value?.remote] ?? value);
    try {
      const result = method === "get" ? objects[number][args[0]] : await objects[number][method](...args);
      console.log(JSON.stringify(describe(result)));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }
  }
  await browser.close();
}

main();

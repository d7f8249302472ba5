// Drives one page in headless Chromium for ../browser.rs: node driver.js CHROMIUM
//
// Each line of input is a JSON array of a verb and its arguments. Each line of output is
// `{"value": …}` or `{"error": "…"}`. The browser closes when the input ends.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// Unlike `import`, this looks in NODE_PATH.
const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const TIMEOUT = 60_000;
const ONLY_LOOPBACK = [
  "--disable-background-networking",
  "--disable-component-update",
  "--no-proxy-server",
  "--host-resolver-rules=MAP reeve.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

const browser = await chromium.launch({ executablePath: process.argv[2], args: ONLY_LOOPBACK });
// The only certificates that it meets are those that a test has just made.
const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, reducedMotion: "reduce", ignoreHTTPSErrors: true });
context.setDefaultTimeout(TIMEOUT);
let page = await context.newPage();

/** What the page must never do. It fails whichever command comes next. */
const faults = [];
let origin = "";
context.on("weberror", (thrown) => faults.push(thrown.error().stack));
context.on("request", (request) => {
  if (!request.url().startsWith(`${origin}/`)) faults.push(`it asked for ${request.url()}`);
});
context.on("console", (message) => {
  // Breaches of the content security policy show here. Failed requests do too, and some are expected.
  const expected = message.text().startsWith("Failed to load resource");
  if (message.type() === "error" && !expected) faults.push(message.text());
});

const drawn = () => page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => resolve())));

const verbs = {
  async open(url) {
    origin = new URL(url).origin;
    await page.goto(url);
  },
  reload: async () => void (await page.reload()),
  back: async () => void (await page.goBack()),
  window: async () => void (page = await context.newPage()),
  // With `force`, a button that says it is unavailable is clicked all the same.
  click: (selector, force) => page.locator(selector).click({ force }).then(drawn),
  press: (key) => page.keyboard.press(key).then(drawn),
  type: (text) => page.keyboard.type(text).then(drawn),
  texts: (selector) => page.locator(selector).allInnerTexts(),
  evaluate: (expression) => page.evaluate(expression),
  async look(colorScheme, width) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: page.viewportSize().height });
  },
  screenshot: async (path) => void (await page.screenshot({ path, fullPage: true })),
  async audit() {
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...parameters] = JSON.parse(line);
  const reply = await verbs[verb](...parameters).then(
    (value) => ({ value }),
    (error) => ({ error: error.message }),
  );
  console.log(JSON.stringify(faults.length ? { error: faults.splice(0).join("\n") } : reply));
}
await browser.close();

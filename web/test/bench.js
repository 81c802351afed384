// Measures the chat in Chromium, with one long conversation on a server on loopback:  npm run bench -- [MESSAGES]

import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cast, launchBrowser, launchProfile } from './browser/person.js';
import { craft, submit } from './browser/wire.js';
import { scratch, startServer } from './servers.js';

const COUNT = Number(process.argv[2] ?? 50_000);
const RUNS = 7;

function print(name, values, unit = 'ms') {
  const sorted = values.map(Math.round).sort((a, b) => a - b);
  console.log(`${name}: ${sorted[sorted.length >> 1]} ${unit}${values.length > 1 ? ` (median of ${values.length}; most ${sorted.at(-1)})` : ''}`);
}

/** Runs in the page. timed gives the time from an action to the frame after a condition first holds. */
function addStopwatch() {
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  window.timed = async (act, selector, text = '') => {
    const start = performance.now();
    act();
    do await frame();
    while (![...document.querySelectorAll(selector)].some((element) => element.textContent.includes(text)));
    return performance.now() - start;
  };
  window.fill = (field, text) => Object.assign(field, { value: text }).dispatchEvent(new Event('input'));
}

async function repeat(measure) {
  const values = [];
  for (let run = 0; run < RUNS; run++) values.push(await measure(run));
  return values;
}

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
const { visitor } = cast({ after() {} }, browser, server.url);
const [first, bob] = [await visitor(), await visitor()];
await first.register('alice');
await bob.register('bob');
await first.accept('bob');
await Promise.all([first.page.close(), bob.page.close()]);
const startMs = Date.now() - COUNT * 60_000;
let next = 0;
await Promise.all(
  Array.from({ length: 16 }, async () => {
    for (let i = next++; i < COUNT; i = next++) {
      await submit(server.url, await craft(bob, first, { plaintext: `${i === 0 ? 'The oldest' : 'Message'} number ${i}, about as long as people write them.`, timeMs: startMs + i * 60_000 }));
    }
  }),
);

// A profile on disk, since a private window keeps IndexedDB in memory.
const profile = await launchProfile(scratch());
const alice = await cast({ after() {} }, { newContext: async () => profile }, server.url).visitor({ path: server.url, prepare: (context) => context.addInitScript(addStopwatch) });
const { page } = alice;
await alice.button('I have an account').click();
await page.getByLabel('Recovery key').fill(first.recovery);
const signedInMs = performance.now();
const signIn = (latest) => window.timed(() => {
  location.hash = '#chat=bob';
  document.querySelector('form').requestSubmit();
}, '.preview', latest);
print('a new browser shows the latest message', [await page.evaluate(signIn, `number ${COUNT - 1},`)]);
await alice.client('sync');
print(`it has all ${COUNT}`, [(performance.now() - signedInMs) / 1000], 's');

const open = async () => {
  await alice.leaveChat();
  await alice.sees('Choose a chat');
  return page.evaluate(() => window.timed(() => (location.hash = '#chat=bob'), 'article'));
};
print('opening the chat at its first unread message', await repeat(open));
await alice.client('markRead', 'bob');
await alice.client('flush');
print('opening the chat at its end', await repeat(open));

print('a sent message shows', await repeat(async (run) => {
  await alice.input.fill(`sent ${run}`);
  await page.waitForTimeout(300);
  const ms = await page.evaluate((text) => window.timed(() => document.querySelector('.entry .send').click(), 'article', text), `sent ${run}`);
  await alice.hasMark(`sent ${run}`, 'Sent');
  return ms;
}));

let most = 0;
for (let step = 0; step < 100; step++) {
  await page.locator('.scroller').evaluate((scroller) => scroller.scrollBy(0, -1500));
  await page.waitForTimeout(30);
  most = Math.max(most, await page.locator('article').count());
}
print('the most messages in the page while scrolling', [most], 'messages');

for (const [name, query] of [['a recent message', `${COUNT - 100}`], ['the oldest message alone', 'oldest']]) {
  print(`a search that finds ${name}`, await repeat(async () => {
    await alice.search.fill('');
    await page.waitForTimeout(300);
    return page.evaluate((query) => window.timed(() => window.fill(document.querySelector('.sidebar input'), query), 'button.row'), query);
  }));
}
await alice.search.fill('');

const path = join(scratch(), 'large.bin');
writeFileSync(path, randomBytes(60_000_000));
async function longestBlock(work) {
  await page.evaluate(() => {
    window.watcher?.disconnect();
    window.longest = 0;
    window.watcher = new PerformanceObserver((list) => (window.longest = Math.max(window.longest, ...list.getEntries().map(({ duration }) => duration))));
    window.watcher.observe({ type: 'longtask' });
  });
  await work();
  return page.evaluate(() => window.longest);
}
print('the longest block of the page while 60 MB is sent (0 is under 50)', await repeat((run) => longestBlock(async () => {
  await alice.send(`file ${run}`, [path]);
  await alice.hasMark(`file ${run}`, 'Sent');
})));
print('and while it is fetched', await repeat((run) => longestBlock(() => alice.saved(() => alice.bubble(`file ${run}`).getByRole('button', { name: 'Download' }).click()))));

await Promise.all([profile.close(), browser.close(), server.stop()]);

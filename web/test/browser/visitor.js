// A person at any of the three engines. They can do less than a Person, whom only Chromium can serve.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratch } from '../servers.js';
import { eventually } from '../waiting.js';
import { ENGINES } from './engines.js';

/**
 * Runs in the page. It gives the last element in sight that fits a selector, and has that name if one is given.
 * Nothing behind an open dialog can be reached. It throws while the element moves, and notes whether a click finds it.
 */
async function findControl({ selector, name }) {
  const within = [...document.querySelectorAll('dialog[open]')].at(-1) ?? document;
  const nameOf = (element) => element.getAttribute('aria-label') ?? (element.labels?.[0] ?? element).textContent.trim();
  const found = [...within.querySelectorAll(selector)].findLast(
    (element) => element.getClientRects().length > 0 && !element.disabled && (!name || nameOf(element) === name),
  );
  if (!found) throw new Error(`There is no ${selector} named ${name}, in:\n${document.body.innerText}`);
  const place = () => JSON.stringify(found.getBoundingClientRect());
  const before = place();
  await new Promise((resolve) => setTimeout(resolve, 100));
  if (!found.isConnected || place() !== before) throw new Error(`The ${selector} named ${name} keeps moving.`);
  window.clickMissed = true;
  found.addEventListener('click', () => (window.clickMissed = false), { once: true, capture: true });
  return found;
}

/** Runs in the page. */
async function paintLandscape([width, height]) {
  const canvas = new OffscreenCanvas(width, height);
  const pen = canvas.getContext('2d');
  pen.scale(width / 960, height / 600);
  pen.fillStyle = pen.createLinearGradient(0, 0, 0, 450);
  ['#5b7fd6', '#f2b8a2', '#fde3b0'].forEach((colour, i) => pen.fillStyle.addColorStop(i / 2, colour));
  pen.fillRect(0, 0, 960, 600);
  const shapes = {
    '#fff6dc': 'M620 300a60 60 0 1 0 1 0',
    '#7a74ad': 'M0 420l170-170 130 120 140-190 220 250 150-110 150 110v170H0',
    '#454a82': 'M0 470l230-90 220 100 260-70 250 80v110H0',
    '#2b3563': 'M0 530h960v70H0',
  };
  for (const [colour, path] of Object.entries(shapes)) Object.assign(pen, { fillStyle: colour }).fill(new Path2D(path));
  return [...new Uint8Array(await (await canvas.convertToBlob({ type: 'image/jpeg' })).arrayBuffer())];
}

/** Opens a page in a new browser, which is closed when the test ends. */
export async function visit(t, engine, screen, url) {
  const driver = await ENGINES[engine](screen);
  t.after(() => driver.close());
  await driver.goto(url);
  return new Visitor(driver);
}

class Visitor {
  /** @param {import('./engines.js').Driver} driver */
  constructor(driver) {
    this.driver = driver;
  }

  /** Waits for an element, and presses it. */
  click(selector, name) {
    return eventually(async () => {
      await this.driver.click(findControl, { selector, name });
      return this.driver.evaluate(() => (window.clickMissed ? 'missed' : 'pressed'));
    }, 'pressed');
  }

  press(name) {
    return this.click('button', name);
  }

  /** Types over what a field holds. */
  async fill(label, text) {
    await this.click('input, textarea', label);
    await this.driver.evaluate(() => document.activeElement.select());
    await this.driver.type(text);
  }

  async enter(text) {
    await this.driver.type(text);
    await this.driver.key('Enter');
  }

  async escape() {
    const { length } = await this.all('dialog');
    await this.driver.key('Escape');
    await eventually(async () => (await this.all('dialog')).length, length - 1);
  }

  attach(name, content) {
    const path = join(scratch(), name);
    writeFileSync(path, content);
    return this.driver.attach(path);
  }

  /** One property of each element that fits a selector. */
  all(selector, property = 'textContent') {
    const read = ([selector, property]) => [...document.querySelectorAll(selector)].map((element) => element[property]);
    return this.driver.evaluate(read, [selector, property]);
  }

  /** Waits for an element, which holds that text if one is given. */
  async sees(selector, text = '') {
    const isThere = async () => (await this.all(selector)).some((content) => content.includes(text));
    await eventually(async () => (await isThere()) || `no ${selector} in: ${await this.all('body', 'innerText')}`, true);
  }

  /** Waits until the open chat shows exactly these texts. */
  reads(texts) {
    return eventually(() => this.all('.message .text'), texts);
  }

  /** Calls a method of the page's own client, to set a scene. */
  client(method, ...args) {
    async function call([method, args]) {
      const { client } = await import(new URL('js/state/client.js', location.href));
      return JSON.parse(JSON.stringify((await client[method](...args)) ?? null));
    }
    return this.driver.evaluate(call, [method, args]);
  }

  open(peer) {
    return this.driver.evaluate((peer) => void (location.hash = peer && `#chat=${peer}`), peer);
  }

  /** The bytes of a JPEG. */
  async paint(width, height) {
    return Uint8Array.from(await this.driver.evaluate(paintLandscape, [width, height]));
  }
}

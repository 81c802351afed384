// A person at a browser of their own, who finds things by their visible names.

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { PATIENCE_MS, eventually } from '../waiting.js';

/** The program that an environment variable names, or else the first of these on the PATH. */
export function findProgram(variable, ...names) {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const path = process.env[variable] || onPath.find(existsSync);
  if (!path) throw new Error(`Put ${names[0]} on the PATH, or name it in ${variable}.`);
  return path;
}

function launchOptions(moreArgs) {
  const executablePath = findProgram('CHROMIUM', 'chromium', 'chromium-browser');
  // The browser can reach nothing but this machine.
  const args = ['--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'];
  return { executablePath, args: [...args, ...moreArgs] };
}

export const launchBrowser = (...args) => chromium.launch(launchOptions(args));

export const launchProfile = (folder) => chromium.launchPersistentContext(folder, { ...launchOptions([]), locale: 'en-GB' });

let serial = 0;

/** The people of one test. It fails if their pages throw or break the Content-Security-Policy. */
export function cast(t, browser, url) {
  const faults = [];
  const contexts = [];
  t.after(async () => {
    await Promise.all(contexts.map((context) => context.close()));
    assert.deepEqual(faults, []);
  });

  async function visitor(options = {}) {
    const context = await browser.newContext({ baseURL: url, locale: 'en-GB', serviceWorkers: 'block', ...options });
    contexts.push(context);
    context.setDefaultTimeout(PATIENCE_MS);
    context.on('weberror', (fault) => faults.push(fault.error().stack));
    context.on('console', (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));
    const person = new Person(await context.newPage());
    await options.prepare?.(context);
    await person.page.goto(options.path ?? '/');
    return person;
  }

  async function user(name, options) {
    const person = await visitor(options);
    await person.register(`${name}${++serial}`);
    return person;
  }

  /** Two new users, each with the other's chat open. Neither is a request to the other, as each has sent a note. */
  async function pair(aliceOptions, bobOptions) {
    const [alice, bob] = await Promise.all([user('Alice', aliceOptions), user('bob', bobOptions)]);
    await Promise.all([alice.openChat(bob.login), bob.openChat(alice.login)]);
    await Promise.all([alice.accept(bob.login), bob.accept(alice.login)]);
    return [alice, bob];
  }

  return { visitor, user, pair };
}

export class Person {
  constructor(page) {
    this.page = page;
    this.input = page.getByRole('textbox', { name: 'Message' });
    this.search = page.getByRole('searchbox', { name: 'Search', exact: true });
    this.dialog = page.getByRole('dialog').last();
  }

  button(name, within = this.page) {
    return within.getByRole('button', { name, exact: true });
  }

  sees(text) {
    return this.page.getByText(text).first().waitFor();
  }

  online() {
    return this.page.getByText('Online', { exact: true }).waitFor({ state: 'attached' });
  }

  /** Waits until the service worker has stored the chat. */
  hasInstalled() {
    return eventually(() => this.page.evaluate(() => Boolean(navigator.serviceWorker.controller)), true);
  }

  /** Calls a method of the page's own client, to set a scene. */
  client(method, ...args) {
    return this.page.evaluate(async ([method, args]) => (await import('./js/state/client.js')).client[method](...args), [method, args]);
  }

  async accept(login) {
    await this.client('accept', login);
    await this.client('flush');
  }

  async settings(...items) {
    await this.button('Settings').click();
    for (const item of items) await this.button(item, this.dialog).click();
  }

  async closeDialogs() {
    for (let open = await this.page.getByRole('dialog').count(); open > 0; open--) {
      await this.button('Close', this.dialog).click();
      await eventually(() => this.page.getByRole('dialog').count(), open - 1);
    }
  }

  async menu(item) {
    await this.button('Chat actions').click();
    await this.button(item, this.dialog).click();
  }

  async saved(click) {
    const [download] = await Promise.all([this.page.waitForEvent('download'), click()]);
    return { name: download.suggestedFilename(), content: readFileSync(await download.path()) };
  }

  async submitLogin(login) {
    await this.page.getByLabel('Login').fill(login);
    await this.page.getByLabel('Login').press('Enter');
  }

  async register(login) {
    this.login = login;
    await this.submitLogin(login);
    this.recovery = (await this.saved(() => this.button('Save as a file').click())).content.toString();
    await this.page.getByLabel('I have saved the key').check();
    await this.button('Continue').click();
    await this.online();
  }

  async addDevice(recovery) {
    await this.button('I have an account').click();
    await this.page.getByLabel('Recovery key').fill(recovery);
    await this.button('Add this device').click();
    await this.online();
  }

  /** Closes the chat. The browser keeps its data. */
  async goAway() {
    this.place = this.page.url();
    await this.page.goto('about:blank');
  }

  async comeBack() {
    await this.page.goto(this.place);
    await this.online();
  }

  async replaceKey() {
    await this.settings('Devices', 'Replace the key', 'Continue');
    this.recovery = (await this.saved(() => this.confirm('Save as a file'))).content.toString();
    await this.page.getByLabel('I have saved the key').check();
    await this.confirm('Replace the key');
    await this.sees('The key is replaced. Enter');
    await this.closeDialogs();
  }

  /** The link and the code that Add a device shows. */
  async deviceLink() {
    await this.page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await this.settings('Devices', 'Add a device', 'Copy as a link');
    await this.sees('Copied');
    const code = await this.dialog.locator('code').textContent();
    await this.closeDialogs();
    return { link: await this.page.evaluate(() => navigator.clipboard.readText()), code };
  }

  /** In the open Servers dialog. */
  async moveTo(servers) {
    await this.page.getByLabel('Access servers').fill(servers);
    await this.confirm('Save and copy the history');
  }

  /** Those of the open chat. */
  async fingerprints() {
    await this.menu('Key fingerprint');
    await this.dialog.locator('code').first().waitFor();
    const prints = await this.dialog.locator('code').allTextContents();
    await this.closeDialogs();
    return prints;
  }

  async newTab() {
    const tab = new Person(await this.page.context().newPage());
    await tab.page.goto(this.page.url());
    await tab.online();
    return tab;
  }

  async openChat(login) {
    await this.search.fill(login);
    await this.search.press('Enter');
    await this.page.getByRole('heading', { name: login, level: 2 }).waitFor();
    await this.input.waitFor();
  }

  leaveChat() {
    return this.page.evaluate(() => (location.hash = ''));
  }

  attach(files) {
    return this.page.locator('input[type=file]').setInputFiles(files);
  }

  async send(text, files = []) {
    await eventually(() => this.page.getByRole('dialog').count(), 0);
    if (files.length > 0) await this.attach(files);
    await this.input.fill(text);
    await this.input.press('Enter');
  }

  bubble(text) {
    return this.page.getByRole('article').filter({ has: this.page.locator('.text', { hasText: text }) });
  }

  /** Waits until the open chat shows exactly these texts. */
  reads(texts) {
    return eventually(() => this.page.locator('.message .text').allTextContents(), texts);
  }

  hasMark(text, status) {
    return this.bubble(text).getByRole('img', { name: status, exact: true }).waitFor();
  }

  async act(text, action) {
    await this.bubble(text).hover();
    await this.button('Message actions', this.bubble(text)).click();
    await this.button(action, this.dialog).click();
  }

  confirm(action) {
    return this.button(action, this.dialog).click();
  }

  async edit(text, newText) {
    await this.act(text, 'Edit');
    await this.sees('Editing');
    await this.send(newText);
  }

  async delete(text) {
    await this.act(text, 'Delete');
    await this.confirm('Delete message');
  }

  async clearHistory() {
    await this.menu('Clear history');
    await this.confirm('Clear history');
  }

  /** The chat refuses while anything is still arriving. */
  async acceptKey() {
    await this.button('Check the key').click();
    await this.button('Accept the new key').waitFor();
    await eventually(async () => {
      await this.button('Accept the new key').click({ timeout: 1000 }).catch(() => {});
      return this.button('Check the key').count();
    }, 0);
  }

  file(name) {
    return this.page.getByRole('button', { name: `Download ${name}` });
  }

  download(name) {
    return this.saved(() => this.file(name).click());
  }

  /** The values in IndexedDB whose keys begin so. */
  stored(prefix = '') {
    return this.page.evaluate(async (prefix) => {
      const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const db = await result(indexedDB.open('shinedm'));
      const values = await result(db.transaction('records').objectStore('records').getAll(IDBKeyRange.bound(prefix, `${prefix}\x7f`)));
      db.close();
      return JSON.parse(JSON.stringify(values));
    }, prefix);
  }

  async storedTexts() {
    return (await this.stored('message/')).map((message) => (message.unsent ?? message.stored).text).reverse();
  }

  /** It waits for what is in a dialog or the field to reach the outbox, too. */
  async hasSentEverything() {
    await eventually(() => this.page.getByRole('dialog').count(), 0);
    await eventually(() => this.page.evaluate(() => Object.keys(sessionStorage)), []);
    await this.client('flush');
  }

  /** The texts of the messages that are on screen. */
  onScreen() {
    return this.page.locator('.scroller').evaluate((scroller) => {
      const { top, bottom } = scroller.getBoundingClientRect();
      const shown = [...scroller.querySelectorAll('.text')].filter((text) => text.getBoundingClientRect().bottom > top && text.getBoundingClientRect().top < bottom);
      return shown.map((text) => text.textContent);
    });
  }

  /** A PNG for setInputFiles. */
  async photo(name, width = 320, height = 200) {
    const base64 = await this.page.evaluate((size) => {
      const canvas = Object.assign(document.createElement('canvas'), size);
      canvas.getContext('2d').fillRect(40, 40, 100, 100);
      return canvas.toDataURL().split(',')[1];
    }, { width, height });
    return { name, mimeType: 'image/png', buffer: Buffer.from(base64, 'base64') };
  }

  seesPhoto(name) {
    return eventually(() => this.page.getByRole('img', { name, exact: true }).evaluate((image) => image.naturalWidth), 320);
  }
}

// One window in each of the three engines, behind the few calls that all of their drivers have.
//
// Playwright drives only its own builds of Firefox and WebKit, so Puppeteer and Selenium drive the system's.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import puppeteer from 'puppeteer-core';
import { Key, WebDriver } from 'selenium-webdriver';
import http from 'selenium-webdriver/http/index.js';
import ports from 'selenium-webdriver/net/portprober.js';
import remote from 'selenium-webdriver/remote/index.js';
import { scratch } from '../servers.js';
import { PATIENCE_MS } from '../waiting.js';
import { findProgram, launchBrowser } from './person.js';

/**
 * @typedef {{width: number, height: number, touch?: boolean}} Screen Only Chromium can pretend to have a touch screen.
 *
 * @typedef {object} Driver
 * @property {(url: string) => Promise<unknown>} goto
 * @property {() => Promise<unknown>} reload
 * @property {(script: Function | string, arg?: unknown) => Promise<any>} evaluate
 * @property {(find: Function, arg: unknown) => Promise<void>} click presses the element that find gives in the page
 * @property {(text: string) => Promise<void>} type types where the focus is
 * @property {(key: 'Enter' | 'Escape') => Promise<void>} key
 * @property {(path: string) => Promise<void>} attach
 * @property {(path: string) => Promise<unknown>} screenshot
 * @property {() => Promise<unknown>} close
 */

const FILE_INPUT = 'input[type=file]';

// Puppeteer's profile switches off updates, telemetry and the like. With these, Firefox also looks up no name.
const FIREFOX_PREFERENCES = {
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'network.trr.mode': 5,
  'network.captive-portal-service.enabled': false,
  'browser.region.network.url': '',
  'services.settings.server': 'data:,#remote-settings-dummy/v1',
  'dom.push.connection.enabled': false,
  'media.navigator.streams.fake': true,
  'media.navigator.permission.disabled': true,
};

// Without this, the toolbar keeps WebKit's window wider than a phone.
const WEBKIT_STYLE = '* { min-width: 0; margin: 0; padding: 0; font-size: 6px; }';
const WEBKIT_ENVIRONMENT = {
  GIO_USE_PROXY_RESOLVER: 'dummy',
  LANG: 'C.UTF-8',
  NO_AT_BRIDGE: '1',
};

/** The calls that Playwright and Puppeteer spell alike. */
const driverOf = (browser, page) => ({
  goto: (url) => page.goto(url),
  reload: () => page.reload(),
  evaluate: (script, arg) => page.evaluate(script, arg),
  click: async (find, arg) => (await page.evaluateHandle(find, arg)).click(),
  type: (text) => page.keyboard.type(text),
  key: (key) => page.keyboard.press(key),
  screenshot: (path) => page.screenshot({ path }),
  close: () => browser.close(),
});

/**
 * @param {Screen} screen
 * @returns {Promise<Driver>}
 */
async function openChromium({ width, height, touch }) {
  const browser = await launchBrowser('--use-fake-device-for-media-stream', '--use-fake-ui-for-media-stream');
  const page = await browser.newPage({ viewport: { width, height }, hasTouch: touch, isMobile: touch });
  page.setDefaultTimeout(PATIENCE_MS);
  return { ...driverOf(browser, page), attach: (path) => page.locator(FILE_INPUT).setInputFiles(path) };
}

/**
 * @param {Screen} screen
 * @returns {Promise<Driver>}
 */
async function openFirefox({ width, height }) {
  const browser = await puppeteer.launch({
    browser: 'firefox',
    executablePath: findProgram('FIREFOX', 'firefox-esr', 'firefox'),
    extraPrefsFirefox: FIREFOX_PREFERENCES,
    // Without this, Firefox ignores the preference that switches off its remote settings.
    env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
    defaultViewport: { width, height },
    timeout: 3 * PATIENCE_MS,
  });
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  return { ...driverOf(browser, page), attach: async (path) => (await page.$(FILE_INPUT)).uploadFile(path) };
}

/** WebKit has no headless mode. */
async function startDisplay() {
  const options = ['-displayfd', '1', '-nolisten', 'tcp', '-screen', '0', '1400x1000x24'];
  const server = spawn(findProgram('XVFB', 'Xvfb'), options, { stdio: ['ignore', 'pipe', 'ignore'] });
  process.on('exit', () => server.kill());
  const [number] = await once(server.stdout, 'data');
  return { name: `:${String(number).trim()}`, stop: () => server.kill() };
}

/**
 * An automated window is a private one: it stores no Blob, and has no navigator.storage.
 * @param {Screen} screen
 * @returns {Promise<Driver>}
 */
async function openWebKit({ width, height }) {
  const program = findProgram('WEBKIT_DRIVER', 'WebKitWebDriver');
  const display = await startDisplay();
  const home = scratch();
  mkdirSync(join(home, '.config/gtk-3.0'), { recursive: true });
  writeFileSync(join(home, '.config/gtk-3.0/gtk.css'), WEBKIT_STYLE);
  const port = await ports.findFreePort('127.0.0.1');
  const service = new remote.DriverService(program, {
    loopback: true,
    port,
    args: [`--port=${port}`],
    env: { ...WEBKIT_ENVIRONMENT, PATH: process.env.PATH, HOME: home, DISPLAY: display.name },
  });
  const executor = new http.Executor(new http.HttpClient(await service.start(PATIENCE_MS)));
  const args = ['--automation', '--enable-media-stream=true', '--enable-mock-capture-devices=true'];
  const session = WebDriver.createSession(executor, { 'webkitgtk:browserOptions': { args } });

  const evaluate = (script, arg) =>
    session.executeScript(typeof script === 'string' ? script : `return (${script})(arguments[0])`, arg ?? null);
  const type = async (text) => (await session.switchTo().activeElement()).sendKeys(text);
  const toolbar = await evaluate(() => outerHeight - innerHeight);
  await session.manage().window().setRect({ width, height: height + toolbar });
  await session.manage().setTimeouts({ script: PATIENCE_MS });
  return {
    goto: (url) => session.get(url),
    reload: () => session.navigate().refresh(),
    evaluate,
    click: async (find, arg) => (await evaluate(find, arg)).click(),
    type,
    key: (key) => type(Key[key.toUpperCase()]),
    attach: (path) => session.findElement({ css: FILE_INPUT }).sendKeys(path),
    screenshot: async (path) => writeFileSync(path, await session.takeScreenshot(), 'base64'),
    close: () => session.quit().finally(() => Promise.all([service.kill(), display.stop()])),
  };
}

export const ENGINES = { Chromium: openChromium, Firefox: openFirefox, WebKit: openWebKit };

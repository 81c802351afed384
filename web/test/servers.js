// The programs that the tests run, each on a loopback port of its own.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { eventually } from './waiting.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const cleanUps = [];
process.on('exit', () => cleanUps.reverse().forEach((cleanUp) => cleanUp()));

/** A folder that lasts as long as this process. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'shinedm-web-'));
  cleanUps.push(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

const BUILT = { SHINEDM_BIN: 'bin/shinedm', SHINEDM_STACK_BIN: 'bin/stack' };

export function program(variable) {
  const path = resolve(ROOT, process.env[variable] || BUILT[variable]);
  if (!existsSync(path)) throw new Error(`There is no ${path}. Run make build bin/stack, or set ${variable}.`);
  return path;
}

const output = async (args, options) => (await promisify(execFile)(program('SHINEDM_BIN'), args, options)).stdout;

/** The command line, with a home of its own. */
export function terminal() {
  const home = join(scratch(), 'home');
  const run = (...args) => output([...args, '--home', home]);
  const history = async (peer) => (await run('history', peer, '--json')).split('\n').filter(Boolean).map((line) => JSON.parse(line));
  const reads = (peer, texts) => eventually(async () => (await history(peer)).map((message) => message.text), texts);
  return { run, history, reads };
}

/** Resolves once the program has printed its address. */
async function start(command, args) {
  const child = spawn(command, args, { cwd: ROOT, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'exit');
  cleanUps.push(() => child.kill());
  let log = '';
  child.stderr.on('data', (chunk) => (log += chunk));
  const url = await new Promise((resolve, reject) => {
    createInterface(child.stdout).on('line', (line) => {
      const address = /http:\/\/[\w.]+:\d+/.exec(line);
      if (address) resolve(address[0]);
    });
    exited.then(() => reject(new Error(`${command} ended before it was ready:\n${log}`)), reject);
  });
  return {
    url,
    log: () => log,
    async stop() {
      child.kill();
      await exited;
    },
  };
}

/** A local Solana chain, with the flags of a server that pays on it. It ends when its standard input closes. */
export async function startChain() {
  const payer = join(scratch(), 'payer.json');
  const child = spawn('.tools/venv/bin/python', ['-I', 'localstack/chain/serve.py', payer], { cwd: ROOT, stdio: ['pipe', 'pipe', 'inherit'] });
  const failed = once(child, 'exit').then(() => ['']);
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), failed]);
  if (!line) throw new Error('The chain did not start. `make test` installs what it needs.');
  const [url, id] = line.split(' ');
  const reading = [`--solana-rpc=${url}`, `--solana-program=${id}`, '--allow-private-peers=true'];
  const setFaults = (faults) => fetch(url, { method: 'POST', body: JSON.stringify({ method: 'setFaults', params: [faults] }) });
  return { setFaults, reading, paying: [...reading, `--solana-payer=${payer}`], stop: () => child.stdin.end() };
}

/** Exports a running server or stack, and gives the file. Its putBack(file) loses all data, and imports that. */
export async function backUp(server) {
  const file = join(scratch(), 'backup.jsonl');
  await server.admin('export', file);
  return file;
}

export async function startServer(...flags) {
  const data = scratch();
  const serve = (listen) => start(program('SHINEDM_BIN'), ['serve', '--listen', listen, '--data', data, ...flags]);
  let running = await serve('127.0.0.1:0');
  const { url } = running;
  return {
    url,
    data,
    /** Where it listens, which its URL does not say if it was given a public one. */
    port: () => Number(/listen=\S+:(\d+)/.exec(running.log())[1]),
    host: new URL(url).host,
    admin: (...args) => output(['admin', ...args, '--data', data]),
    stop: () => running.stop(),
    async startAgain() {
      running = await serve(new URL(url).host);
    },
    async putBack(backup) {
      await running.stop();
      rmSync(data, { recursive: true });
      mkdirSync(data);
      await this.admin('import', backup);
      await this.startAgain();
    },
  };
}

/** An address that outlives the stacks behind it. With no port to pass connections to, it drops them. */
async function startFront() {
  const front = { port: 0 };
  const listener = createServer((client) => {
    if (!front.port) return client.destroy();
    const server = connect(front.port, '127.0.0.1');
    for (const [from, to] of [[client, server], [server, client]]) from.on('error', () => to.destroy()).pipe(to);
  });
  await once(listener.listen(0, '127.0.0.1').unref(), 'listening');
  return Object.assign(front, { host: `127.0.0.1:${listener.address().port}`, close: () => listener.close() });
}

/** Each flag is one of `shinedm serve`, spelt --name=value, and becomes the template's parameter of that name. */
export async function startStack(...flags) {
  const front = await startFront();
  const parameter = (flag) => flag.replace(/^[^=]+/, (name) => name.replace(/-+(\w)/g, (_, letter) => letter.toUpperCase()));
  const parameters = [`--public-url=ws://${front.host}/ws`, ...flags].flatMap((flag) => ['--parameter', parameter(flag)]);
  const launch = () => start(program('SHINEDM_STACK_BIN'), ['--listen', '127.0.0.1:0', ...parameters]);
  let running = await launch();
  front.port = new URL(running.url).port;
  return {
    url: `http://${front.host}`,
    host: front.host,
    log: () => running.log(),
    /** Its whole environment is what the stack printed: dummy credentials, and the emulator's address. */
    admin(...args) {
      const variables = /^ {2}export (.*)$/m.exec(running.log())[1].split(' ');
      return output(['admin', ...args], { env: Object.fromEntries(variables.map((pair) => pair.split(/=(.*)/, 2))) });
    },
    async stop() {
      front.close();
      await running.stop();
    },
    async putBack(backup) {
      front.port = 0;
      await running.stop();
      running = await launch();
      await this.admin('import', backup);
      front.port = new URL(running.url).port;
    },
  };
}

/** Two servers that share no directory, and deal with each other by address. */
export const startNeighbours = (...flagsOfSecond) =>
  Promise.all([[], flagsOfSecond].map((flags) => startServer('--allow-private-peers', '--federate-with', '*', ...flags)));

/** A server that holds the users' records, and two that ask it. */
export async function startGroup(startLast = startServer) {
  const directory = await startServer('--allow-private-peers');
  const members = await Promise.all([startServer, startLast].map((start) => start('--allow-private-peers=true', `--directory=${directory.url}`)));
  return [directory, ...members];
}

/** Stops the servers when the test ends. */
export async function running(t, starting) {
  const servers = await starting;
  t.after(() => Promise.all(servers.map(({ stop }) => stop())));
  return servers;
}

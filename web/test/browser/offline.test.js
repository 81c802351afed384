// The chat as an installed app: it opens with no network, and moves to a new version whole.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';

const browser = await launchBrowser();
after(() => browser.close());

/** A server whose public URL is a proxy's, with this path. The proxy answers with the replaced files, by their paths. */
async function startBehindProxy(t, path, replaced = {}) {
  const proxy = createServer((incoming, response) => {
    const onAnswer = async (answer) => {
      if (!replaced[incoming.url]) return answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      await text(answer);
      return response.writeHead(200, { 'content-type': incoming.url.endsWith('.css') ? 'text/css' : 'text/javascript' }).end(replaced[incoming.url]);
    };
    incoming.pipe(request({ host: '127.0.0.1', port: server.port(), path: incoming.url, method: incoming.method, headers: incoming.headers }, onAnswer).on('error', () => response.destroy()));
  });
  proxy.on('upgrade', ({ url, headers }, socket) => {
    const inner = connect(server.port(), '127.0.0.1');
    inner.write([`GET ${url} HTTP/1.1`, ...Object.entries(headers).map((header) => header.join(': ')), '', ''].join('\r\n'));
    for (const [from, to] of [[socket, inner], [inner, socket]]) from.on('error', () => to.destroy()).pipe(to);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.after(() => proxy.close().closeAllConnections());
  const url = `http://127.0.0.1:${proxy.address().port}${path}`;
  const server = await startServer('--public-url', `${url}/ws`);
  t.after(() => server.stop());
  return { url, server };
}

test('with the server down the chat opens, shows the history and queues what is written', async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const [alice, bob] = await cast(t, browser, server.url).pair({ serviceWorkers: 'allow' });
  await bob.send('from before');
  await alice.reads(['from before']);
  await alice.hasInstalled();
  const devtools = await alice.page.context().newCDPSession(alice.page);
  const { installabilityErrors } = await devtools.send('Page.getInstallabilityErrors');
  assert.deepEqual(installabilityErrors.filter(({ errorId }) => errorId !== 'in-incognito'), []);

  await server.stop();
  await alice.page.reload();
  await alice.reads(['from before']);
  await alice.send('with no network');
  await alice.hasMark('with no network', 'Sending');
  await server.startAgain();
  await bob.reads(['from before', 'with no network']);
});

test('a new version waits for the user, and then every tab moves to it with its draft', async (t) => {
  // The proxy stands in for an upgraded server: it adds a rule to one file, and lists that file's new hash.
  const upgraded = {};
  const { url } = await startBehindProxy(t, '', upgraded);
  const alice = await cast(t, browser, url).user('Alice', { serviceWorkers: 'allow' });
  await alice.hasInstalled();
  await alice.openChat(alice.login);
  await alice.input.fill('a draft');
  const fetchText = async (path) => (await fetch(url + path)).text();
  const css = `${await fetchText('/css/base.css')}:root { --version: 2; }`;
  const list = (await fetchText('/release.js')).replace(/version: "\w+"/, 'version: "two"').replace(/(?<="css\/base.css": "sha256-)[^"]+/, createHash('sha256').update(css).digest('base64'));
  Object.assign(upgraded, { '/css/base.css': css, '/release.js': list });

  const tab = await alice.newTab();
  const version = ({ page }) => page.evaluate(() => getComputedStyle(document.body).getPropertyValue('--version'));
  await alice.sees('A new version of the chat is ready');
  assert.equal(await version(tab), '');
  await alice.button('Update').click();
  for (const person of [alice, tab]) {
    await eventually(() => version(person), '2');
    await eventually(() => person.input.inputValue(), 'a draft');
  }
  assert.deepEqual((await tab.page.evaluate(() => caches.keys())).filter((name) => name.includes('version')), ['shinedm-version-two']);
});

test('the chat works under a public URL with a path: an invitation, a photo, its link, and no server', async (t) => {
  const { url, server } = await startBehindProxy(t, '/team/chat');
  const { link } = JSON.parse(await server.admin('invite', '--server', `${url}/ws`, '--json'));
  const { user, visitor } = cast(t, browser, url);
  const alice = await user('Alice', { path: link, serviceWorkers: 'allow', permissions: ['clipboard-read', 'clipboard-write'] });
  await alice.openChat(alice.login);
  await alice.send('a photo', [await alice.photo('sky.png')]);
  await alice.hasMark('a photo', 'Sent');
  await alice.settings('Copy a link to chat with me');
  await alice.sees('Copied');
  assert.ok((await alice.page.evaluate(() => navigator.clipboard.readText())).startsWith(`${url}/#chat=`));

  // People leave out the last slash.
  const phone = await visitor({ path: url });
  await phone.addDevice(alice.recovery);
  await phone.openChat(alice.login);
  await phone.seesPhoto('sky.png');

  await alice.hasInstalled();
  await server.stop();
  await alice.page.reload();
  await alice.reads(['a photo']);
});

// The JavaScript SDK's devices in the stories of e2e/stories. Each line of input is [store's path, command, ...args].

import { createInterface } from 'node:readline';
import { Client, SqliteStore } from 'shinedm';

/** A client's outbox works in the background, and a story goes on only when it is done. */
const flushed = (act) => async (client, ...args) => {
  await act(client, ...args);
  await client.flush();
};

function throwIfUnfinished(unfinished) {
  if (!unfinished.done) throw Object.assign(new Error(JSON.stringify(unfinished)), { code: 'UNFINISHED' });
}

async function send(client, user, text, options) {
  const message = await client.send(user, text, options);
  try {
    await client.sent(message);
  } catch (error) {
    // A message that fails stays in this SDK's history, and is forgotten by the other.
    await client.discard(message.id);
    throw error;
  }
}

const peers = async (client) => (await client.chats()).map(({ peer }) => peer);
const nameOf = ({ kind, text }) => (kind === 'deletion' || kind === 'clear' ? kind : text);
const unsentNamed = async (client, name) => (await client.unsent()).find((unsent) => nameOf(unsent) === name).id;

const shown = ({ id, text, replyTo, edited, read, status, reactions, expiresAtMs }) => ({
  id, text, replyTo, edited, read, expiresAtMs,
  undelivered: status === 'undelivered',
  reactions: reactions.map(({ emoji, login }) => `${emoji} from ${login}`),
});

/** These open a store, and give its client. */
const OPENERS = {
  registers: (store, login, server) => Client.register(store, { login, server }),
  'signs-in': (store, recovery) => Client.signIn(store, { recovery }),
  restarts: (store) => Client.open(store),
};

const COMMANDS = {
  'registers-again': (client) => client.account.registerAgain(),
  'takes-key': (client, recovery) => client.account.useKey(recovery),
  syncs: (client) => client.sync(),
  async heals(client) {
    await client.sync();
    throwIfUnfinished(await client.reconcile());
  },
  sends: (client, user, text, name, times) => send(client, user, text, { files: name ? [new File([name.repeat(times)], name)] : [] }),
  replies: (client, user, text, replyTo) => send(client, user, text, { replyTo }),
  queues: (client, user, text) => client.send(user, text),
  flushes: (client) => client.flush(),
  edits: flushed((client, id, text) => client.edit(id, text)),
  deletes: flushed((client, id) => client.delete(id)),
  reacts: flushed((client, id, emoji) => client.react(id, emoji)),
  reads: flushed(async (client, id) => client.markRead((await client.message(id)).peer)),
  clears: flushed((client, user) => client.clear(user)),
  blocks: flushed((client, user) => client.setBlocked(user, true)),
  unblocks: flushed((client, user) => client.setBlocked(user, false)),
  'sets-timer': flushed((client, user, ms) => client.setTimer(user, Number(ms))),
  nicknames: flushed((client, user, text) => client.setNickname(user, text)),
  trusts: (client, user, key) => client.trust(user, key),
  'turns-strict': (client) => client.setStrictKeys(true),
  'revokes-the-others': flushed(async (client) => {
    for (const { id, current } of await client.account.devices()) if (!current) await client.account.revoke(id);
  }),
  async 'replaces-key'(client) {
    await client.account.prepareNewKey();
    await client.account.replaceKey();
    await client.sync();
  },
  'moves-to': async (client, ...servers) => throwIfUnfinished(await client.account.setAccessServers(servers)),
  'sends-again': flushed(async (client, name) => client.sendAgain(await unsentNamed(client, name))),
  dismisses: async (client, name) => client.dismiss(await unsentNamed(client, name)),
  leaves: (client) => client.account.delete(),

  recovery: (client) => client.account.recovery,
  peers,
  history: async (client, user) => (await client.history(user, { limit: 10_000 })).messages.map(shown),
  async download(client, id) {
    const [file] = (await client.message(id)).files;
    return [file.name, await (await client.download(file)).text()];
  },
  async timer(client, user) {
    const { ms, by, waiting } = await client.timer(user);
    return by ? [String(ms), by.split('@')[0], ...(waiting ? ['waiting'] : [])] : [];
  },
  nickname: async (client, user) => [(await client.chat(user)).nickname].filter(Boolean),
  blocked: (client) => client.blocked(),
  'device-count': async (client) => [String((await client.account.devices()).length)],
  held: async (client) => (await client.heldKeys()).map(({ peer }) => peer),
  async followed(client) {
    const changes = await Promise.all((await peers(client)).map((peer) => client.keyChanges(peer)));
    return changes.flat().filter(({ followed }) => followed).map(({ peer }) => peer);
  },
  unsent: async (client) => (await client.unsent()).map(nameOf),
  left: async (client) => Promise.all((await client.unfinished()).left.map(async ({ id }) => (await client.message(id))?.text ?? '')),
};

const clients = new Map();

async function run(path, command, ...args) {
  if (!OPENERS[command]) return COMMANDS[command](clients.get(path), ...args);
  await clients.get(path)?.close();
  const store = new SqliteStore(path);
  // A store whose client fails to open must be closed too.
  clients.set(path, store);
  clients.set(path, await OPENERS[command](store, ...args));
  // The other SDK keeps no files, and both must lose the same ones with a server.
  await clients.get(path).setKeptFilesLimit(0);
  return undefined;
}

for await (const line of createInterface(process.stdin)) {
  const answer = await run(...JSON.parse(line)).then(
    (result) => ({ result }),
    ({ code, stack }) => ({ failure: { code, message: stack } }),
  );
  console.log(JSON.stringify(answer));
}

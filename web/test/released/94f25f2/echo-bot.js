// Answers every message with its own text:  node echo-bot.js SERVER LOGIN

import { Client, skipIfFinal, SqliteStore } from 'shinedm';

const [server, login] = process.argv.slice(2);
const store = new SqliteStore(`${login}.db`);
const client = (await Client.open(store)) ?? (await Client.register(store, { server, login }));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => client.close());
console.log(`${client.login} is listening`);

for await (const { kind, message } of client.listen()) {
  if (kind !== 'message' || !message?.text || message.outgoing) continue;
  await client.send(message.peer, message.text).catch(skipIfFinal);
  await client.markRead(message.peer, [message.id]);
}

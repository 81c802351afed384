// Ways to stand between a page and its server, and to send what the chat never would.

import assert from 'node:assert/strict';
import { Type, newBlock, signBlock } from '../../static/sdk/protocol/block.js';
import { sealBody } from '../../static/sdk/protocol/body.js';
import { toBase64 } from '../../static/sdk/protocol/bytes.js';
import { identityFromSeed } from '../../static/sdk/protocol/keys.js';
import { parseRecovery } from '../../static/sdk/protocol/recovery.js';

/** Relays a browser's WebSocket. Pass it as the options of a person. */
export class Tap {
  sent = [];
  received = [];
  /** Sees each frame from the server; what it returns reaches the page. */
  filter = (frame) => frame;
  #down = false;
  #page;
  #server;

  prepare = (context) =>
    context.routeWebSocket('**/ws', (page) => {
      if (this.#down) return page.close();
      const server = page.connectToServer();
      [this.#page, this.#server] = [page, server];
      page.onMessage((text) => {
        this.sent.push(JSON.parse(text));
        server.send(text);
      });
      server.onMessage((text) => {
        this.received.push(JSON.parse(text));
        const frame = this.filter(JSON.parse(text), () => Promise.all([server.close(), page.close()]));
        if (frame) page.send(JSON.stringify(frame));
      });
    });

  get deliveries() {
    return this.received.filter((frame) => frame.op === 'SignedMessageArrived').map((frame) => frame.payload);
  }

  get acks() {
    return this.sent.filter((frame) => frame.op === 'AckSessionDelivery').flatMap((frame) => frame.payload.acks);
  }

  /** Hands the page an event. */
  tell(op, payload) {
    this.#page.send(JSON.stringify({ op, event: true, payload }));
  }

  /** Hands the page a block under a key of its own, and gives a way to see that it was acknowledged. */
  deliver(payload) {
    const messageKey = `nobody|nobody|1|${this.received.push({})}|1`;
    this.tell('SignedMessageArrived', { ...payload, messageKey });
    return () => this.acks.some((ack) => ack.messageKey === messageKey);
  }

  /** Breaks the connection that brings the next answer to an op, and gives a way to see that this happened. */
  loseAnswerTo(op) {
    let lost = false;
    this.filter = (frame, hangUp) => {
      if (lost || frame.op !== op) return frame;
      lost = true;
      return void hangUp();
    };
    return () => lost;
  }

  async cut() {
    this.#down = true;
    await Promise.all([this.#server?.close(), this.#page?.close()]);
  }

  restore() {
    this.#down = false;
  }
}

export const identityOf = (person) => identityFromSeed(parseRecovery(person.recovery).seed);

let nonce = 0;

/** A signed incoming copy. Its body is the sealed plaintext unless the fields name another. */
export async function craft(from, to, { plaintext = 'text', signer, format, ...fields } = {}) {
  const block = newBlock({ from: from.login, to: to.login, timeMs: Date.now(), nonce: ++nonce, type: Type.incoming, ...fields });
  block.format = format ?? block.format;
  block.body = fields.body ?? (await sealBody(Buffer.from(plaintext), (await identityOf(to)).encryptionKey, block));
  return toBase64(await signBlock(block, (signer ?? (await identityOf(from))).signingKey));
}

export async function submit(url, incomingBlobB64) {
  const body = JSON.stringify({ op: 'ReceiveIncomingMessage', requestId: '1', payload: { incomingBlobB64 } });
  const reply = await (await fetch(`${url}/rpc`, { method: 'POST', body })).json();
  assert.equal(reply.payload.outcome, 'applied', reply.message);
}

/** Has one person write many numbered messages to another, a minute ago. */
export async function flood(url, from, to, count) {
  const texts = Array.from({ length: count }, (_, i) => `number ${i}`);
  const start = Date.now() - 60_000;
  for (const [i, plaintext] of texts.entries()) await submit(url, await craft(from, to, { plaintext, timeMs: start + i }));
  return texts;
}

// What the stories about whole accounts share. Each is told on both deployments.

import { test } from 'node:test';
import { running, startServer, startStack } from '../servers.js';

/** The story gets the test, and the function that starts a server of that deployment. */
export function onBoth(name, story) {
  test(name, (t) => story(t, startServer));
  test(`${name}, on the Lambda stack`, (t) => story(t, startStack));
}

/** One server, which stops when the test ends. */
export async function serve(t, start, ...flags) {
  const [server] = await running(t, Promise.all([start(...flags)]));
  return server;
}

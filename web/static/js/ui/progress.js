// How far this device is with putting its servers right, and each message that it could not carry.

import { html, useState } from '../libraries.js';
import { unfinished } from '../state/account.js';
import { client, useStored } from '../state/client.js';
import { explain, formatDateTime, hostName, summary, t, timeOf } from '../text.js';
import { Button } from './controls.js';
import { Dialog } from './dialogs.js';

/** @import { LeftBehind, Unfinished } from '../../sdk/index.js' */

const PAGE = 20;

/** @param {Unfinished} work */
export function progressText({ done, blocks, facts, waiting, left }) {
  if (done) return left.length > 0 ? t('leftCount', { count: left.length }) : t('serversUpToDate');
  if (blocks > 0 && blocks === waiting.length) return t('waitingCount', { count: blocks });
  return blocks + facts > 0 ? t('carrying', { count: blocks + facts }) : t('finishingMove');
}

/** @param {{entry: LeftBehind}} props */
function Entry({ entry: { id, peer, deletion, server, cause, textKept } }) {
  async function describe() {
    if (deletion) return t('aDeletion');
    const message = await client.message(id);
    return message ? summary(message) : t('aNote');
  }
  const what = useStored(peer, describe, id);
  return html`<li class="entry-of-list">
    <small>${peer} · ${formatDateTime(timeOf(id))}</small>
    <span dir="auto">${what}</span>
    <small>${hostName(server)}: ${explain(cause)} ${textKept && t('textKept')}</small>
  </li>`;
}

/** @param {{title: string, entries: LeftBehind[]}} props */
function Entries({ title, entries }) {
  const [limit, setLimit] = useState(PAGE);
  if (entries.length === 0) return null;
  return html`<section aria-label=${title}>
    <h3>${title}</h3>
    <ul>${entries.slice(0, limit).map((entry) => html`<${Entry} entry=${entry} />`)}</ul>
    ${entries.length > limit && html`<${Button} class="link" onClick=${() => setLimit(limit + PAGE)}>${t('showMore')}<//>`}
  </section>`;
}

export function ProgressReport() {
  const { done, waiting, left, former } = unfinished.value;
  return html`<p role="status" class="notice ${done && left.length === 0 ? 'good' : ''}">${progressText(unfinished.value)}</p>
    ${!done && html`<small>${t('goesOnLater')}</small>`}
    ${former.map((server) => html`<small>${t('formerServer', { server: hostName(server) })}</small>`)}
    <${Entries} title=${t('waitingTitle')} entries=${waiting} />
    <${Entries} title=${t('leftTitle')} entries=${left} />`;
}

/** @param {{close: () => void}} props */
export function ProgressDialog({ close }) {
  const { done, left } = unfinished.value;
  // Only a restore takes up what was given up for good.
  const retry = () => (done ? client.account.restore() : client.reconcile());
  return html`<${Dialog} title=${t('historyOnServers')} close=${close}>
    <${ProgressReport} />
    ${(!done || left.length > 0) && html`<${Button} onClick=${retry}>${t('retry')}<//>`}
  <//>`;
}

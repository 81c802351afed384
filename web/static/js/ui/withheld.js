// What was written under a key that has since been replaced. A thief may have typed it, so the user decides.

import { html, useEffect } from '../libraries.js';
import { withheld } from '../state/account.js';
import { client, useStored } from '../state/client.js';
import { formatDateTime, summary, t, timeOf } from '../text.js';
import { Button } from './controls.js';
import { Dialog } from './dialogs.js';

/** @param {{entry: import('../../sdk/index.js').Unsent}} props */
function Entry({ entry: { id, peer, kind, text } }) {
  const message = useStored(peer, () => client.message(id), id);
  const deletes = kind === 'deletion' || kind === 'clear';
  const what = deletes ? t(kind === 'clear' ? 'aClearing' : 'aDeletion') : text;
  const files = deletes ? [] : (message?.files ?? []);
  return html`<li class="entry-of-list">
    <small>${peer} · ${formatDateTime(timeOf(id))}</small>
    <span dir="auto" class=${deletes ? 'caution' : 'whole'}>${what}</span>
    ${files.length > 0 && html`<small dir="auto">${summary({ text: '', files })}</small>`}
    <div class="pair">
      <${Button} onClick=${() => client.dismiss(id)}>${t('drop')}<//>
      <${Button} class="button ${deletes ? 'caution' : ''}" onClick=${() => client.sendAgain(id)}>${t('send')}<//>
    </div>
  </li>`;
}

/** @param {{close: () => void}} props */
export function WithheldDialog({ close }) {
  const entries = withheld.value;
  useEffect(() => void (entries.length === 0 && close()), [entries.length]);
  return html`<${Dialog} title=${t('withheldTitle')} close=${close}>
    <p>${t('withheldText')}</p>
    <ul>${entries.map((entry) => html`<${Entry} key=${entry.kind + entry.id} entry=${entry} />`)}</ul>
  <//>`;
}

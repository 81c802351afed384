// A chat's timer: choosing it, and the places that show it.

import { html, useState } from '../libraries.js';
import { client } from '../state/client.js';
import { UNIT_MS, formatAge, formatMoment, formatRecent, splitAge, t } from '../text.js';
import { Button, Form } from './controls.js';
import { Dialog, openDialog } from './dialogs.js';
import { icon } from './icons.js';

/** @import { Chat } from '../../sdk/index.js' */

const { second, minute, hour, day, week } = UNIT_MS;
const USUAL_AGES = [0, 30 * second, 5 * minute, hour, day, week, 4 * week];
const OTHER = 'other';

/** @param {{ms: number}} props */
function OtherAge({ ms }) {
  const { count, unit } = splitAge(ms || day);
  const units = /** @type {(keyof typeof UNIT_MS)[]} */ (Object.keys(UNIT_MS));
  return html`<div class="choices">
    <input type="number" name="count" min="1" required aria-label=${t('timerCount')} defaultValue=${count} />
    <select name="unit" aria-label=${t('timerUnit')}>
      ${units.map((name) => html`<option value=${UNIT_MS[name]} selected=${name === unit}>${t(`${name}s`)}</option>`)}
    </select>
  </div>`;
}

/** @param {{chat: Chat, close: () => void}} props */
export function TimerDialog({ chat, close }) {
  const { ms } = chat.timer;
  const [chosen, setChosen] = useState(USUAL_AGES.includes(ms) ? ms : OTHER);

  /** @param {Record<string, string>} values */
  async function save({ count, unit }) {
    const wanted = chosen === OTHER ? Number(count) * Number(unit) : Number(chosen);
    if (wanted !== (await client.timer(chat.peer)).ms) await client.setTimer(chat.peer, wanted);
    close();
  }
  /**
   * @param {number | string} value
   * @param {string} label
   */
  const choice = (value, label) =>
    html`<label class="check">
      <input type="radio" name="age" checked=${value === chosen} onChange=${() => setChosen(value)} />${label}
    </label>`;

  return html`<${Dialog} title=${t('timer')} close=${close}>
    <${Form} action=${t('save')} onSubmit=${save}>
      <p>${t('timerText', chat)}</p>
      <div class="choices" role="radiogroup" aria-label=${t('timer')}>
        ${USUAL_AGES.map((age) => choice(age, age ? formatAge(age) : t('timerOff')))}
        ${choice(OTHER, t('timerOther'))}
      </div>
      ${chosen === OTHER && html`<${OtherAge} ms=${ms} />`}
    <//>
  <//>`;
}

/** For a chat's heading. @param {{timer: Chat['timer']}} props */
export function TimerMark({ timer: { ms, waiting } }) {
  if (ms === 0) return null;
  const age = formatAge(ms);
  const label = t(waiting ? 'timerWaitingMark' : 'timerMark', { age });
  return html`<span class="timer ${waiting ? 'waiting' : ''}" role="img" title=${label} aria-label=${label}>
    ${icon('timer')}${age}
  </span>`;
}

/** The line that a change leaves in the conversation. @param {{chat: Chat, change: Chat['timer']}} props */
export function TimerLine({ chat, change: { ms, mine, timeMs } }) {
  const set = mine ? 'youSetTimer' : 'peerSetTimer';
  const off = mine ? 'youStoppedTimer' : 'peerStoppedTimer';
  return html`<p class="event">
    <${Button} onClick=${() => openDialog(TimerDialog, { chat })}>
      ${icon('timer')}${t(ms ? set : off, { login: chat.login, age: formatAge(ms) })} · ${formatRecent(timeMs)}
    <//>
  </p>`;
}

/** For a message that will disappear. @param {{atMs: number}} props */
export function ExpiryMark({ atMs }) {
  const label = t('disappearsAt', { time: formatMoment(atMs) });
  return html`<span class="status expiry" role="img" title=${label} aria-label=${label}>${icon('timer')}</span>`;
}

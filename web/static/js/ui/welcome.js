// The screens before a user is signed in.

import { Client, checkInvite, prepareAccount, registrationAt } from '../../sdk/index.js';
import { html, useEffect, useState } from '../libraries.js';
import { CLIENT_OPTIONS, SERVER } from '../state/client.js';
import { attempt, notice } from '../state/notices.js';
import { chatHash, deviceLink, takeDeviceLink } from '../state/route.js';
import { explain, t } from '../text.js';
import { Button, Field, Form, InlineNotice, LanguageChoice } from './controls.js';
import { KeyEntry } from './key-entry.js';
import { SaveKey } from './recovery.js';

/**
 * @import { Store } from '../../sdk/index.js'
 * @import { Children } from '../libraries.js'
 *
 * @typedef {{login: string, invite?: string}} Wish
 */

// The account that is being made, so that a reload shows its key again.
const WISH_SLOT = 'shinedm.registering';
const INVITE_REFUSALS = ['BAD_INVITE', 'MALFORMED_INVITE'];

/** @param {{title: string, children: Children}} props */
export const Card = ({ title, children }) =>
  html`<main class="welcome"><div class="card">
    <img src="icon.svg" alt="" width="56" height="56" />
    <h1>${title}</h1>
    ${children}
    <${InlineNotice} />
    <p class="muted"><span aria-hidden="true">${t('language')}:</span><${LanguageChoice} /></p>
  </div></main>`;

/** @param {{recovery: string, onContinue: () => unknown, onBack?: () => void}} props */
export const SaveKeyCard = ({ recovery, onContinue, onBack }) =>
  html`<${Card} title=${t('saveKeyTitle')}>
    <p class="muted">${t('saveKeyText')}</p>
    <${SaveKey} recovery=${recovery} action=${t('continue')} onSaved=${onContinue} />
    ${onBack && html`<${Button} class="link" onClick=${onBack}>${t('goBack')}<//>`}
  <//>`;

/** Why the server refuses an invitation, if it does. With no answer, registering asks again. @param {string} [invite] */
function useRefusalOf(invite) {
  const [checked, setChecked] = useState(/** @type {{invite?: string, error?: unknown}} */ ({}));
  useEffect(() => {
    if (!invite) return;
    checkInvite(SERVER, invite).catch((error) => INVITE_REFUSALS.includes(error.code) && setChecked({ invite, error }));
  }, [invite]);
  return checked.invite === invite ? checked.error : undefined;
}

/** @param {{linked?: string, onWish: (wish: Wish) => unknown}} props linked is the invitation that the page was opened with */
function NewAccount({ linked, onWish }) {
  const [{ way, error }, setAnswer] = useState(/** @type {{way?: string, error?: unknown}} */ ({}));
  useEffect(() => void registrationAt(SERVER).then((way) => setAnswer({ way }), (error) => setAnswer({ error })), []);
  const refusal = useRefusalOf(linked);
  const invite = refusal ? undefined : linked;
  if (way === 'closed' || way === 'chain') return html`<p class="notice">${t(way === 'closed' ? 'REGISTRATION_CLOSED' : 'registerOnChain')}</p>`;
  return html`<${Form} action=${t('createAccount')} onSubmit=${(/** @type {Wish} */ values) => onWish({ invite, ...values })}>
    ${Boolean(error) && !notice.value && html`<p class="notice">${explain(error)}</p>`}
    ${Boolean(refusal) && html`<p class="notice" role="alert">${explain(refusal)}</p>`}
    ${invite && html`<p class="notice good">${t('invited')}</p>`}
    <${Field} name="login" label=${t('login')} hint=${t('loginHint')} required autofocus />
    ${way === 'invite' && !invite && html`<${Field} name="invite" label=${t('invitation')} hint=${t('invitationHint')} required />`}
  <//>`;
}

/** An invitation's link, which may name its inviter too. @param {string} hash */
const invitationIn = (hash) => (/^#invite=./.test(hash) ? hash : undefined);

/** @param {{store: Store, revoked: boolean, onDone: (client: Client) => void}} props */
export function Welcome({ store, revoked, onDone }) {
  const [hasAccount, setHasAccount] = useState(revoked);
  const link = deviceLink.value;
  const [hash, setHash] = useState(location.hash);
  const [prepared, setPrepared] = useState(/** @type {Wish & {recovery: string} | undefined} */ (undefined));

  /** @param {Wish} wish */
  async function prepare(wish) {
    setPrepared({ ...wish, recovery: await prepareAccount(store, { server: SERVER, ...wish }) });
    sessionStorage.setItem(WISH_SLOT, JSON.stringify(wish));
  }
  function dropWish() {
    sessionStorage.removeItem(WISH_SLOT);
    notice.value = undefined;
    setPrepared(undefined);
  }
  useEffect(() => {
    takeDeviceLink();
    const wish = sessionStorage.getItem(WISH_SLOT);
    if (wish) attempt(() => prepare(JSON.parse(wish)));
    function follow() {
      takeDeviceLink();
      setHash(location.hash);
      // A new invitation replaces one that may have been refused. The key that was made is kept for its login.
      if (invitationIn(location.hash)) dropWish();
    }
    addEventListener('hashchange', follow);
    return () => {
      removeEventListener('hashchange', follow);
      sessionStorage.removeItem(WISH_SLOT);
    };
  }, []);

  /** @type {import('./key-entry.js').OnKey} */
  const signIn = async (options) => onDone(await Client.signIn(store, { server: SERVER, ...options, ...CLIENT_OPTIONS }));

  const keyEntry = html`<${KeyEntry} key=${link} action=${t('addThisDevice')} link=${link} onKey=${signIn} />`;
  if (link) return html`<${Card} title=${t('addThisDevice')}>${keyEntry}<//>`;
  if (prepared) {
    const register = async () => {
      const client = await Client.register(store, { server: SERVER, ...prepared, ...CLIENT_OPTIONS });
      const inviter = /&chat=([\w.-]+)/.exec(prepared.invite ?? '')?.[1];
      if (inviter) history.replaceState(null, '', chatHash(inviter));
      onDone(client);
    };
    return html`<${SaveKeyCard} recovery=${prepared.recovery} onContinue=${register} onBack=${dropWish} />`;
  }
  return html`<${Card} title="shinedm">
    <p class="muted">${t('tagline')}</p>
    ${revoked && html`<p class="notice" role="status">${t('revoked')}</p>`}
    <div class="tabs">
      <${Button} aria-pressed=${!hasAccount} onClick=${() => setHasAccount(false)}>${t('newHere')}<//>
      <${Button} aria-pressed=${hasAccount} onClick=${() => setHasAccount(true)}>${t('haveAccount')}<//>
    </div>
    ${hasAccount ? keyEntry : html`<${NewAccount} linked=${invitationIn(hash)} onWish=${prepare} />`}
  <//>`;
}

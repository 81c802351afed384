// Line icons on a 24-unit grid.

import { html } from '../libraries.js';

const PATHS = {
  attach: 'M16 8v8.5a4.5 4.5 0 0 1-9 0V6a3 3 0 0 1 6 0v10a1.5 1.5 0 0 1-3 0V8',
  back: 'M14.5 5l-7 7 7 7',
  block: 'M4 12a8 8 0 1 0 16 0 8 8 0 1 0-16 0M6.5 6.5l11 11',
  clear: 'M9 20l-5-5L14 5l7 7-8 8zM8.5 10.5l7 7M13 20h8',
  close: 'M6 6l12 12M18 6L6 18',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  delete: 'M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5',
  device: 'M7 3h10v18H7zM11 18h2',
  down: 'M5 9l7 7 7-7',
  download: 'M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14',
  edit: 'M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5',
  fingerprint: 'M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5',
  key: 'M3 15a4 4 0 1 0 8 0 4 4 0 1 0-8 0M10 12l9-8M16 7l3 3',
  leave: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  microphone: 'M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21',
  more: 'M12 5v.6M12 11.7v.6M12 18.4v.6',
  muted: 'M4 9.5h3.5L12 6v12l-4.5-3.5H4zM16 9.5l5 5M21 9.5l-5 5',
  person: 'M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M4.5 20c1-6.5 14-6.5 15 0',
  play: 'M8 5l11 7-11 7z',
  read: 'M2 13l4.5 4.5L16 7M12.5 17.5L22 7',
  reply: 'M10 6l-6 5.5 6 5.5M4 11.5h9c4 0 7 2 7 7',
  search: 'M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 1 0-13 0M15.5 15.5L20 20',
  send: 'M12 19V5M6 11l6-6 6 6',
  sending: 'M4 12a8 8 0 1 0 16 0 8 8 0 1 0-16 0M12 8v4.5l3 1.5',
  sent: 'M5 13l4.5 4.5L19 7',
  server: 'M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.1M7.5 16h.1',
  settings: 'M4 7h9M18 7h2M4 17h2M11 17h9M13 7a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0M6 17a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0',
  stop: 'M7 7h10v10H7z',
  timer: 'M5 13.5a7 7 0 1 0 14 0 7 7 0 1 0-14 0M12 13.5l2.5-3M9.5 3h5M12 3v3.5',
  up: 'M5 15l7-7 7 7',
  warning: 'M12 4l9 16H3zM12 10.5v4M12 17.2v.1',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) => html`<svg viewBox="0 0 24 24" aria-hidden="true" data-icon=${name}><path d=${PATHS[name]} /></svg>`;

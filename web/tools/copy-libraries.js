// Copies the libraries that the chat uses from node_modules to static/third-party, so that
// building the server needs only Go. Run it after changing their versions in package.json.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';

const FILES = {
  'preact.js': 'preact/dist/preact.mjs',
  'hooks.js': 'preact/hooks/dist/hooks.mjs',
  'signals.js': '@preact/signals/dist/signals.mjs',
  'signals-core.js': '@preact/signals-core/dist/signals-core.mjs',
  'htm.js': 'htm/dist/htm.mjs',
  'qr-encode.js': 'qr/index.js',
  'qr-decode.js': 'qr/decode.js',
};

const LICENCES = {
  preact: 'LICENSE',
  '@preact/signals': 'LICENSE',
  '@preact/signals-core': 'LICENSE',
  htm: 'LICENSE',
  qr: 'LICENSE-MIT',
};

// Package names would need an import map, which is an inline script, and the page's policy allows none.
/** @type {Record<string, string>} */
const IMPORTS = {
  preact: './preact.js',
  'preact/hooks': './hooks.js',
  '@preact/signals-core': './signals-core.js',
  './index.js': './qr-encode.js',
};

const target = new URL('../static/third-party/', import.meta.url);

/** @param {string} path */
const read = (path) => readFileSync(new URL(`../node_modules/${path}`, import.meta.url), 'utf8');

mkdirSync(target, { recursive: true });
for (const [name, source] of Object.entries(FILES)) {
  const code = read(source)
    .replace(/from ?["']([^"']+)["']/g, (whole, from) => (from in IMPORTS ? `from"${IMPORTS[from]}"` : whole))
    .replace(/^\/\/# sourceMappingURL=.*$/m, '');
  writeFileSync(new URL(name, target), `// @ts-nocheck\n// A copy of ${source}; see LICENSES.txt.\n${code.trimEnd()}\n`);
}
const licences = Object.entries(LICENCES).map(([name, file]) => {
  const { version } = JSON.parse(read(`${name}/package.json`));
  return `==== ${name} ${version} ====\n\n${read(`${name}/${file}`).trim()}\n`;
});
writeFileSync(new URL('LICENSES.txt', target), licences.join('\n'));

// Copies what the chat and the SDK use of their libraries from node_modules to static/third-party, so that
// building the server needs only Go. Run it after changing their versions in package.json.
// Given a folder, it writes there instead; a test compares that with what is committed.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

/** Each file, with the module that it is made from and the names that are kept. */
const FILES = {
  'preact.js': ['preact', '*'],
  'hooks.js': ['preact/hooks', '*'],
  'signals.js': ['@preact/signals', '*'],
  'htm.js': ['htm', '{ default }'],
  'linkify.js': ['linkifyjs', '{ find }'],
  'qr-encode.js': ['qr', '{ encodeQR }'],
  'qr-decode.js': ['qr/decode.js', '{ decodeQR }'],
  'hpke.js': ['hpke', '{ CipherSuite, KEM_DHKEM_X25519_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_AES_256_GCM }'],
  'curves.js': ['@noble/curves/ed25519.js', '{ ed25519 }'],
  'hkdf.js': ['@noble/hashes/hkdf.js', '{ expand, extract }'],
  'sha2.js': ['@noble/hashes/sha2.js', '{ sha256 }'],
  'idb.js': ['idb', '{ deleteDB, openDB, unwrap }'],
};

// A page must have only one copy of these. They are imported by path, because package names would need an
// import map, which is an inline script, and the page's policy allows none.
const SHARED = { preact: './preact.js', 'preact/hooks': './hooks.js' };

const WEB = fileURLToPath(new URL('..', import.meta.url));
const target = process.argv[2] ?? join(WEB, 'static/third-party');

/** @type {import('esbuild').Plugin} */
const importShared = {
  name: 'import shared files',
  setup(bundler) {
    bundler.onResolve({ filter: /^preact/ }, ({ path, importer }) => {
      const fromLibrary = importer.includes('node_modules');
      return fromLibrary ? { path: SHARED[path], external: true } : undefined;
    });
  },
};

/** @param {string} name a package's */
function licenceOf(name) {
  const folder = join(WEB, 'node_modules', name);
  const { version } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const file = { qr: 'LICENSE-MIT', hpke: 'LICENSE.md' }[name] ?? 'LICENSE';
  return `==== ${name} ${version} ====\n\n${readFileSync(join(folder, file), 'utf8').trim()}\n`;
}

mkdirSync(target, { recursive: true });
const packages = new Set();
for (const [file, [source, names]] of Object.entries(FILES)) {
  const { metafile } = await build({
    stdin: { contents: `export ${names} from '${source}';`, resolveDir: WEB },
    outfile: join(target, file),
    banner: { js: `// @ts-nocheck\n// Made from ${source} by tools/copy-libraries.js; see LICENSES.txt.` },
    plugins: [importShared],
    bundle: true,
    format: 'esm',
    minify: true,
    // TypeScript cannot declare a bundled class that has private fields.
    supported: { 'class-private-field': false },
    legalComments: 'none',
    metafile: true,
  });
  for (const path of Object.keys(metafile.inputs)) {
    const name = /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1];
    if (name) packages.add(name);
  }
}
writeFileSync(join(target, 'LICENSES.txt'), [...packages].sort().map(licenceOf).join('\n'));

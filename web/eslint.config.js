import js from '@eslint/js';
import globals from 'globals';

const markupSinks = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe'];

/** The SDK's rooms, from the top. A room imports only from those below it. */
const rooms = [['account'], ['reconcile'], ['outbox', 'inbox'], ['trust'], ['history'], ['link'], ['protocol']];

const importsPointDown = rooms.flatMap((level, i) =>
  level.map((room) => {
    const others = rooms.slice(0, i + 1).flat().filter((other) => other !== room);
    const regex = `^\\.\\./(${[...others, 'client', 'chats', 'index'].join('|')})[/.]`;
    const patterns = [{ regex, message: "The SDK's imports point down: see docs/architecture.md." }];
    return { files: [`static/sdk/${room}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
  }),
);

export default [
  { ignores: ['static/third-party', 'types'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
      'no-var': 'error',
      'prefer-const': 'error',
      'no-restricted-properties': [
        'error',
        ...markupSinks.map((property) => ({ property, message: "Users' text must stay text: build nodes with html``." })),
      ],
      'no-restricted-syntax': ['error', { selector: 'TemplateElement[value.raw=/dangerouslySetInnerHTML/]', message: "Users' text must stay text." }],
    },
  },
  ...importsPointDown,
  { files: ['static/js/**', 'static/sdk/**'], languageOptions: { globals: globals.browser } },
  { files: ['static/sw.js'], languageOptions: { sourceType: 'script', globals: globals.serviceworker } },
  { files: ['examples/**', 'node/**', 'test/**', 'tools/**'], languageOptions: { globals: globals.node } },
  // These also hold functions that run in the page.
  { files: ['test/browser/**', 'test/released/**', 'test/bench.js'], languageOptions: { globals: globals.browser } },
];

import js from '@eslint/js';
import globals from 'globals';

const markupSinks = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe'];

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
  { files: ['static/js/**', 'static/sdk/**'], languageOptions: { globals: globals.browser } },
  { files: ['static/sw.js'], languageOptions: { sourceType: 'script', globals: globals.serviceworker } },
  { files: ['examples/**', 'node/**', 'test/**', 'tools/**'], languageOptions: { globals: globals.node } },
  // These also hold functions that run in the page.
  { files: ['test/browser/**', 'test/released/**', 'test/bench.js'], languageOptions: { globals: globals.browser } },
];

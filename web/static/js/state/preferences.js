// This browser's own settings, shared by its tabs. An empty language or theme means "as the system".

import { effect, signal } from '../libraries.js';

/** @param {string} name */
function preference(name) {
  const slot = `shinedm.${name}`;
  const value = signal('');
  try {
    value.value = localStorage.getItem(slot) ?? '';
    value.subscribe((text) => (text ? localStorage.setItem(slot, text) : localStorage.removeItem(slot)));
  } catch {
    // Site data is blocked. The chat still has to load far enough to say so.
  }
  addEventListener('storage', ({ key, newValue }) => key === slot && (value.value = newValue ?? ''));
  return value;
}

export const preferences = {
  language: preference('language'),
  theme: preference('theme'),
  notifications: preference('notifications'),
  dismissed: preference('dismissed'),
};

effect(() => void (document.documentElement.style.colorScheme = preferences.theme.value));

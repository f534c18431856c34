// The header's status line. Each subject has its own text, and the gravest is shown.

import { byId } from './dom.js';

const texts = { server: '', data: '', error: '', reading: '' };

export function say(subject, text) {
  texts[subject] = text;
  const gravest = Object.keys(texts).find((each) => texts[each]);
  const line = byId('status');
  line.textContent = texts[gravest] ?? '';
  line.title = line.textContent;
  line.className = gravest === 'reading' ? '' : 'bad';
  document.body.classList.toggle('unheard', Boolean(texts.server));
}

export function fail(error) {
  say(error.isUnanswered ? 'server' : 'error', error.message);
}

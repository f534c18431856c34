// The cameras at the cursor, and the health report.

import { byId, element, nameTag } from './dom.js';
import { coalesced, request } from './requests.js';

export class Camera {
  #has = '';

  constructor({ name, step }) {
    this.name = name;
    this.step = step;
    this.canvas = element('canvas', { width: 320, height: 240, role: 'img', ariaLabel: name });
    this.caption = element('span', { className: 'taken' });
    this.root = element('figure', {}, this.canvas, element('figcaption', {}, nameTag(name), this.caption));
    this.update = coalesced(() => this.#load(), (error) => this.#show(error.message, true));
    byId('cameras').append(this.root);
  }

  seek(time) {
    this.time = time;
    this.update();
  }

  async #load() {
    const { time } = this;
    const response = await request('image', { camera: this.name, time, has: this.#has });
    const taken = response.headers.get('X-Taken') ?? '';
    const context = this.canvas.getContext('2d');
    if (response.status === 200) {
      const picture = await createImageBitmap(await response.blob());
      Object.assign(this.canvas, { width: picture.width, height: picture.height });
      context.drawImage(picture, 0, 0);
      picture.close();
    }
    this.#has = taken;
    if (!taken) {
      context.clearRect(0, 0, this.canvas.width, this.canvas.height);
      this.#show('no image yet', false);
      return;
    }
    const age = time - Number(taken);
    const stale = this.step > 0 && age > Math.max(5 * this.step, 0.25);
    this.#show(stale ? `${age.toFixed(1)} s old` : `${Number(taken).toFixed(3)} s`, stale);
  }

  #show(text, stale) {
    this.caption.textContent = text;
    this.root.classList.toggle('stale', stale);
  }
}

function topicRow([name, topic]) {
  const fixed = (value, digits) => (Number.isFinite(value) ? value.toFixed(digits) : '–');
  const lost = (topic?.dropped ?? 0) + (topic?.lost ?? 0);
  const details = Object.entries(topic ?? {}).map(([key, value]) => `${key}: ${value}`);
  return element(
    'tr',
    { title: details.join('\n') },
    element('td', {}, name),
    element('td', {}, fixed(topic?.latched ? NaN : topic?.rate, 1)),
    element('td', {}, fixed(topic?.latched ? NaN : topic?.longest_gap, 2)),
    element('td', { className: lost ? 'bad' : '' }, topic?.lost == null && !lost ? '?' : String(lost)),
  );
}

/** Show the report, and return whether there is one. */
export function showHealth({ health, notes }) {
  const topics = Object.entries(health.topics ?? {});
  const problems = [health.problems ?? []].flat();
  const items = [
    ...problems.map((text) => element('li', { className: 'bad' }, String(text))),
    ...notes.map((text) => element('li', {}, text)),
  ];
  const parts = [];
  if (topics.length && !problems.length) parts.push(element('p', {}, 'No problems found.'));
  if (items.length) parts.push(element('ul', {}, ...items));
  if (topics.length) {
    const heads = ['Topic', 'Hz', 'Gap (s)', 'Lost'].map((text) => element('th', {}, text));
    parts.push(element('table', {}, element('tr', {}, ...heads), ...topics.map(topicRow)));
  }
  byId('health').replaceChildren(...(parts.length ? [element('h2', {}, 'Health'), ...parts] : []));
  return parts.length > 0;
}

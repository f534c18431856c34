// What the recorder, or the live viewer, counted of each topic.

import { byId, element, refill } from './dom.js';

function topicRow([name, topic]) {
  const fixed = (value, digits) => (Number.isFinite(value) ? value.toFixed(digits) : '–');
  const lost = (topic?.dropped ?? 0) + (topic?.lost ?? 0);
  const details = Object.entries(topic ?? {}).filter(([, value]) => typeof value !== 'object');
  return element(
    'tr',
    { title: details.map(([key, value]) => `${key}: ${value}`).join('\n') },
    element('td', {}, name),
    element('td', {}, fixed(topic?.latched ? NaN : topic?.rate, 1)),
    element('td', {}, fixed(topic?.latched ? NaN : topic?.longest_gap, 2)),
    element('td', { className: lost ? 'bad' : '' }, topic?.lost == null && !lost ? '?' : String(lost)),
  );
}

function report({ title, health, notes, shift }, isOneOfTwo, live) {
  const topics = Object.entries(health.topics ?? {});
  const items = [
    ...[health.problems ?? []].flat().map((text) => element('li', { className: 'bad' }, String(text))),
    ...notes.map((text) => element('li', {}, text)),
  ];
  if (shift) items.push(element('li', {}, `Its own times are plotted ${Math.abs(shift).toFixed(3)} s ${shift > 0 ? 'later' : 'earlier'}.`));
  const parts = isOneOfTwo ? [element('h2', { className: 'name' }, title)] : [];
  if (items.length) parts.push(element('ul', {}, ...items));
  if (topics.length) {
    const heads = ['Topic', live ? 'Hz now' : 'Hz', 'Gap (s)', 'Lost'].map((text) => element('th', {}, text));
    parts.push(element('table', {}, element('tr', {}, ...heads), ...topics.map(topicRow)));
  } else if (!live) parts.push(element('p', {}, 'The file has no health report.'));
  return parts;
}

export function showHealth({ sides: runs, live }) {
  const shown = runs.map(({ health, notes }) => [health, notes]);
  refill(byId('reports'), shown, () => runs.flatMap((run) => report(run, runs.length > 1, live)));
  byId('health').hidden = !byId('reports').children.length;
}

// What the recorder, or the live viewer, counted of each topic.

import { byId, element, formatTime, refill } from './dom.js';

function numberText(value, digits) {
  return Number.isFinite(value) ? value.toFixed(digits) : '–';
}

function topicRow(name, topic) {
  const lost = (topic.dropped ?? 0) + (topic.lost ?? 0);
  const isUncounted = topic.lost == null && !lost;
  const details = Object.entries(topic).filter(([, value]) => typeof value !== 'object');
  return element(
    'tr',
    { title: details.map(([key, value]) => `${key}: ${value}`).join('\n') },
    element('td', {}, name),
    element('td', {}, numberText(topic.latched ? null : topic.rate, 1)),
    element('td', {}, numberText(topic.latched ? null : topic.longest_gap, 2)),
    element('td', { className: lost ? 'bad' : '' }, isUncounted ? '?' : String(lost)),
  );
}

function topicTable(topics, isLive) {
  const titles = ['Topic', isLive ? 'Hz now' : 'Hz', 'Gap (s)', 'Lost'];
  const heads = element('tr', {}, ...titles.map((text) => element('th', {}, text)));
  const rows = topics.map(([name, topic]) => topicRow(name, topic ?? {}));
  return element('table', {}, heads, ...rows);
}

function remarks({ health, notes, shift }) {
  const problems = [health.problems ?? []].flat();
  const items = [
    ...problems.map((text) => element('li', { className: 'bad' }, String(text))),
    ...notes.map((text) => element('li', {}, text)),
  ];
  if (shift) {
    const moved = `${formatTime(Math.abs(shift))} ${shift > 0 ? 'later' : 'earlier'}`;
    items.push(element('li', {}, `Its own times are plotted ${moved}.`));
  }
  return items;
}

function report(side, isOneOfTwo, isLive) {
  const topics = Object.entries(side.health.topics ?? {});
  const items = remarks(side);
  const parts = isOneOfTwo ? [element('h2', { className: 'name' }, side.title)] : [];
  if (items.length) parts.push(element('ul', {}, ...items));
  if (topics.length) parts.push(topicTable(topics, isLive));
  else if (!isLive) parts.push(element('p', {}, 'The file has no health report.'));
  return parts;
}

export function showHealth({ sides, live }) {
  const shown = sides.map(({ health, notes }) => [health, notes]);
  const reportOf = (side) => report(side, sides.length > 1, live);
  refill(byId('reports'), shown, () => sides.flatMap(reportOf));
  byId('health').hidden = !byId('reports').children.length;
}

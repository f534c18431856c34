// A folder's runs, to open one or to compare two.

import { byId, element } from './dom.js';
import { requestJson } from './requests.js';
import { say } from './status.js';

const HEADS = ['', 'Run', 'Start', 'Duration', 'Size', 'Health', 'Task', 'Labels', 'Marks'];
const SIZE_UNITS = ['B', 'kB', 'MB', 'GB'];
const MAX_MARKS = 3;

function addressOf(run, compare) {
  return `?${new URLSearchParams(compare ? { run, compare } : { run })}`;
}

function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), SIZE_UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${SIZE_UNITS[power]}`;
}

function marksText(marks) {
  const first = marks.slice(0, MAX_MARKS).map((mark) => mark.text).join(', ');
  return marks.length > MAX_MARKS ? `${first} and ${marks.length - MAX_MARKS} more` : first;
}

function runRow(run, onTick) {
  const box = element('input', { type: 'checkbox', ariaLabel: `Compare ${run.path}` });
  box.onchange = () => onTick(run.path, box.checked);
  const problems = run.problems.join('\n');
  const cells = [
    box,
    element('a', { href: addressOf(run.path) }, run.path),
    run.start.slice(0, 19).replace('T', ' '),
    run.duration === null ? '' : `${run.duration.toFixed(1)} s`,
    sizeText(run.size),
    element('span', { className: problems ? 'bad' : '', title: problems }, run.health),
    run.task,
    Object.entries(run.labels).map(([key, value]) => `${key}=${value}`).join(', '),
    marksText(run.marks),
  ];
  return element('tr', {}, ...cells.map((cell) => element('td', {}, cell)));
}

export async function showFolder() {
  byId('folder').hidden = false;
  say('reading', 'Listing the runs…');
  const runs = await requestJson('runs');
  say('reading', '');
  const ticked = new Set();
  const rows = runs.map((run) => runRow(run, (path, isTicked) => {
    if (isTicked) ticked.add(path);
    else ticked.delete(path);
    const isPair = ticked.size === 2;
    const names = [...ticked].join(' with ');
    byId('compare').disabled = !isPair;
    byId('compare').textContent = isPair ? `Compare ${names}` : 'Tick two runs to compare';
  }));
  const heads = element('tr', {}, ...HEADS.map((text) => element('th', {}, text)));
  byId('runs').append(element('table', {}, heads, ...rows));
  byId('compare').onclick = () => location.assign(addressOf(...ticked));
  const filter = () => {
    const words = byId('run-search').value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const count = rows.filter((row) => !row.hidden).length;
    byId('about').textContent = `${count < rows.length ? `${count} of ` : ''}${rows.length} runs`;
  };
  byId('run-search').oninput = filter;
  filter();
}

// The log lines around the cursor.

import { keepPane, keepValue, recalled } from './address.js';
import { bodyOf, byId, element, formatCount, formatTime, refill } from './dom.js';
import { Follower, SAME_TIME_S } from './moment.js';
import { requestJson } from './requests.js';

const PAUSE_MS = 150;

function paragraph(text) {
  return element('p', {}, text);
}

function leftOut(count, which) {
  const text = `${formatCount(count)} ${which} lines: move the cursor to see them.`;
  return paragraph(count ? text : '');
}

export class Logs extends Follower {
  #lines = [];
  #current = null;
  #isFirst = true;

  constructor(onSeek) {
    super(bodyOf('logs'));
    this.onSeek = onSeek;
    this.show = this.oneAtATime(() => this.#load(), PAUSE_MS);
    byId('logs').hidden = false;
    keepPane(byId('logs'), () => this.refresh());
    keepValue(byId('level'), 'level', () => this.refresh());
    keepValue(byId('log-text'), 'text', () => this.refresh());
  }

  async #load() {
    const { moment } = this;
    const pane = byId('logs');
    const list = byId('log-lines');
    if (moment.lack || !(pane.open || this.#isFirst)) return;
    const filter = { level: byId('level').value, text: byId('log-text').value };
    const reply = await requestJson('logs', { ...moment.query, ...filter });
    if (!reply) {
      refill(list, null, () => [paragraph('Reading…')]);
      this.show();
      return;
    }
    // The pane opens by itself only for a run that has something to show in it.
    if (this.#isFirst && reply.lines.length && !recalled('logs')) pane.open = true;
    this.#isFirst = !reply.lines.length && moment.isLive;
    refill(list, [reply, moment.source], () => {
      this.#lines = reply.lines.map(([runTime, ...words]) => {
        const time = runTime + moment.side.shift;
        return { time, row: this.#row(time, words) };
      });
      return [
        paragraph(reply.note),
        leftOut(reply.earlier, 'earlier'),
        ...this.#lines.map(({ row }) => row),
        leftOut(reply.later, 'later'),
      ];
    });
    this.#follow(list, moment.time);
    this.didShow(moment);
  }

  #row(time, [level, source, node, text]) {
    const cells = [formatTime(time), level, node || source, text];
    const row = element('div', { className: `line ${level}`, onclick: () => this.onSeek(time) });
    row.append(...cells.map((cell) => element('span', {}, cell)));
    return row;
  }

  #follow(list, cursor) {
    const isPast = ({ time }) => time <= cursor + SAME_TIME_S;
    for (const line of this.#lines) line.row.classList.toggle('later', !isPast(line));
    const current = this.#lines.findLast(isPast)?.row;
    if (current === this.#current) return;
    this.#current?.classList.remove('current');
    current?.classList.add('current');
    list.scrollTop = current ? current.offsetTop - 0.6 * list.clientHeight : 0;
    this.#current = current;
  }
}

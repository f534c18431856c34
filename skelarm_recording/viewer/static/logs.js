// The log lines around the cursor.

import { keepPane, keepValue, recalled } from './address.js';
import { bodyOf, byId, element, formatTime, refill } from './dom.js';
import { Follower, SAME_TIME_S } from './moment.js';
import { coalesced, requestJson } from './requests.js';

const PAUSE_MS = 150;

export class Logs extends Follower {
  #lines = [];
  #current = null;
  #isFirst = true;

  constructor(onSeek) {
    super(bodyOf('logs'));
    this.onSeek = onSeek;
    this.show = coalesced(() => this.#load(), (error) => this.cannotShow(error.message), { pauseMs: PAUSE_MS });
    byId('logs').hidden = false;
    keepPane(byId('logs'), () => this.refresh());
    keepValue(byId('level'), 'level', () => this.refresh());
    keepValue(byId('log-text'), 'text', () => this.refresh());
  }

  async #load() {
    const { moment } = this;
    const [pane, list] = [byId('logs'), byId('log-lines')];
    if (moment.lack || !(pane.open || this.#isFirst)) return;
    const reply = await requestJson('logs', { ...moment.query, level: byId('level').value, text: byId('log-text').value });
    if (!reply) {
      refill(list, null, () => [element('p', {}, 'Reading…')]);
      this.show();
      return;
    }
    // The pane opens by itself only for a run that has something to show in it.
    if (this.#isFirst && reply.lines.length && !recalled('logs')) pane.open = true;
    this.#isFirst = !reply.lines.length && 'segment' in moment.query;
    refill(list, [reply, moment.source], () => {
      this.#lines = reply.lines.map(([own, ...words]) => {
        const time = own + moment.side.shift;
        return { time, row: this.#row(time, words) };
      });
      const more = (count, word) => (count ? [element('p', {}, `${count.toLocaleString('en')} ${word} lines: move the cursor to see them.`)] : []);
      const note = reply.note ? [element('p', {}, reply.note)] : [];
      return [...note, ...more(reply.earlier, 'earlier'), ...this.#lines.map(({ row }) => row), ...more(reply.later, 'later')];
    });
    this.#follow(list, moment.time);
    this.didShow(moment);
  }

  #row(time, [level, source, node, text]) {
    const cells = [formatTime(time), level, node || source, text].map((cell) => element('span', {}, cell));
    return element('div', { className: `line ${level}`, onclick: () => this.onSeek(time) }, ...cells);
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

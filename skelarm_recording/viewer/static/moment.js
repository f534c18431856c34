// The one rule of the page: a pane shows the cursor's moment of the run that it names, or says
// that it does not. `Moments` decides which moment that is and whether anything is kept of it.
// `Follower` compares it with what a pane has drawn. No pane moves a time or holds one by itself.

import { element, formatTime, setText } from './dom.js';
import { coalesced } from './requests.js';

/** Times that differ by less are one. The address rounds to this. */
export const SAME_TIME_S = 1e-6;
/** While playing, a pane is current if it trails by less than this much of the wall clock. */
const MAX_TRAIL_S = 0.3;

export function isWithin(time, [first, last]) {
  return first - SAME_TIME_S <= time && time <= last + SAME_TIME_S;
}

/**
 * Makes the moments that the panes are given. A moment has:
 * - `time`, on the page's axis; `side`, the description of its run; and `query`, which asks the
 *   server for it, in that run's own time;
 * - `source`, which is the same for two moments if their times compare;
 * - `speed`, which is 0 unless the cursor moves by itself;
 * - `isLive`, which says that nothing later can be fetched yet;
 * - `lack`, the reason why it cannot be shown, if there is one.
 */
export class Moments {
  /** The place in `sides` of the run that the panes show. */
  place = 0;
  sides = [];

  constructor(run, timeline) {
    this.run = run;
    this.timeline = timeline;
  }

  /** The plots have both runs of a comparison, and live they have their own copy of the rows. */
  forPlots() {
    const { run, timeline } = this;
    const time = timeline.cursor;
    return {
      time,
      source: run.source,
      speed: timeline.playing ? timeline.speed : 0,
      isLive: timeline.isLive,
      lack: run.lackAt(time),
    };
  }

  forPanes() {
    const moment = this.forPlots();
    const side = this.sides[this.place];
    const time = moment.time - side.shift;
    return {
      ...moment,
      side,
      source: `${moment.source} ${this.place}`,
      query: { time, side: this.place, ...this.run.query },
      lack: moment.lack || this.run.serverLack || this.#lackOfSide(side, time),
    };
  }

  #lackOfSide({ title, span, shift }, time) {
    if (this.sides.length < 2 || isWithin(time, span)) return '';
    return `${title} ended at ${formatTime(span[1] + shift)}.`;
  }
}

/**
 * Something that shows a moment. A subclass has `show(moment)`, and calls `didShow` with the
 * moment that it has drawn, or `cannotShow`.
 *
 * The root's `data-state` is "current"; "behind", which dims it and names the time that it has;
 * or "lacking", which hides it and gives the reason.
 */
export class Follower {
  moment = null;
  #shown = null;
  #problem = '';

  constructor(root) {
    this.root = root;
    this.note = element('p', { className: 'note' });
    root.classList.add('follower');
    root.append(this.note);
  }

  seek(moment) {
    this.moment = moment;
    if (!moment.lack) this.show(moment);
    this.#judge();
  }

  /** Show the same moment again, as when a setting has changed. */
  refresh() {
    if (this.moment) this.seek(this.moment);
  }

  /** Wrap a task so that it never runs twice at once, and so that the pane shows its errors. */
  oneAtATime(task, pauseMs = 0) {
    return coalesced(task, (error) => this.cannotShow(error.message), { pauseMs });
  }

  didShow(moment) {
    this.#shown = moment;
    this.#problem = '';
    this.#judge();
  }

  cannotShow(why) {
    this.#problem = why;
    this.#judge();
  }

  #judge() {
    const { state, words = '' } = this.#verdict();
    if (this.root.dataset.state !== state) this.root.dataset.state = state;
    setText(this.note, words);
  }

  #verdict() {
    const { moment } = this;
    const shown = this.#shown;
    const lack = moment?.lack || this.#problem;
    if (lack) return { state: 'lacking', words: lack };
    if (!moment || !shown) return { state: 'empty' };
    if (shown.source !== moment.source) return { state: 'lacking', words: 'Reading…' };
    const allowed = moment.speed ? MAX_TRAIL_S * Math.max(moment.speed, 1) : 0;
    if (isWithin(shown.time, [moment.time - allowed, moment.time])) return { state: 'current' };
    return { state: 'behind', words: `Still at ${formatTime(shown.time)}: the page is behind.` };
  }
}

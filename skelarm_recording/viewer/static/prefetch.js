// Panes that fetch what they show before it is due, so that they keep up while the run plays.
//
// What is fetched is an "answer". It holds from the time `from` until just before `to`, both on
// its run's own axis, and the next is usually `step` seconds later.

import { Follower, SAME_TIME_S } from './moment.js';

/** Answers are fetched up to this much of the wall clock before they are due. */
const LEAD_S = 0.4;
/** The most answers that a pane fetches in a second of the wall clock. */
const MAX_RATE = 30;
/** An answer is asked for at least this many usual waits before it is due. */
const LATENCY_MARGIN = 1.5;

function holdsAt(answer, time) {
  return answer.from <= time + SAME_TIME_S && time + SAME_TIME_S < answer.to;
}

/** The `from` and `to` of an answer that holds only for the time that was asked for. */
export function onlyAt(time) {
  return { from: time, to: time + 2 * SAME_TIME_S };
}

/** The answers to one kind of request, in order of time. */
class Prefetcher {
  #requestCount = 0;
  #answers = [];
  #lastAskedTime = -Infinity;
  #playhead = null;
  #latencyS = 0.05;

  /** `load(query, answers)` resolves to an answer. It is given those that are here already. */
  constructor(load, onError, maxRequests) {
    this.load = load;
    this.onError = onError;
    this.maxRequests = maxRequests;
  }

  get isFetchingAhead() {
    return this.#requestCount > 0;
  }

  /** Return the last answer that begins by a time, and forget those that will not be needed. */
  latest(time, speed) {
    const latest = this.#answers.findLast(({ from }) => from <= time + SAME_TIME_S);
    const horizon = time + 2 * speed * (LEAD_S + LATENCY_MARGIN * this.#latencyS);
    const isUpcoming = ({ from }) => time < from && from < horizon;
    this.#answers = this.#answers.filter((answer) => answer === latest || isUpcoming(answer));
    return latest;
  }

  async fetch(query) {
    const answer = await this.load(query, this.#answers);
    const others = this.#answers.filter(({ from }) => from !== answer.from);
    this.#answers = [...others, answer].sort((a, b) => a.from - b.from);
    return answer;
  }

  /** Ask for the next answers that can arrive in time. A slow server thus skips some. */
  fetchAhead(query, speed) {
    const hasGoneBack = query.time < this.#playhead?.query.time;
    if (hasGoneBack) this.#lastAskedTime = -Infinity;
    this.#playhead = { query, speed, paintedMs: performance.now() };
    if (this.#requestCount < this.maxRequests) this.#fetchUpcoming();
  }

  async #fetchUpcoming() {
    this.#requestCount += 1;
    try {
      for (let time = this.#nextTime(); time !== null; time = this.#nextTime()) {
        const beganMs = performance.now();
        this.#lastAskedTime = time;
        await this.fetch({ ...this.#playhead.query, time });
        const waitedS = (performance.now() - beganMs) / 1000;
        this.#latencyS += (waitedS - this.#latencyS) / 3;
      }
    } catch (error) {
      this.onError(error);
    }
    this.#requestCount -= 1;
  }

  /** Return the time to ask for next, or null if enough is fetched or playing has stopped. */
  #nextTime() {
    const { query, speed, paintedMs } = this.#playhead;
    const sincePaintS = (performance.now() - paintedMs) / 1000;
    if (sincePaintS > LEAD_S) return null;
    const soonest = query.time + (sincePaintS + LATENCY_MARGIN * this.#latencyS) * speed;
    const spacing = Math.max(this.#answers.at(-1)?.step ?? 0, speed / MAX_RATE);
    let time = Math.max(this.#lastAskedTime + Math.min(spacing, LEAD_S * speed), soonest);
    for (const answer of this.#answers) {
      if (holdsAt(answer, time)) time = answer.to;
    }
    return time <= soonest + LEAD_S * speed ? time : null;
  }
}

/**
 * A follower that fetches ahead. A subclass calls `showFetched` from its `show`, and has:
 * - `load(query, answers)`, which resolves to the answer to a query;
 * - `draw(answer)`, which is called when the answer on screen changes;
 * - if it needs one, `label(answer, moment)`, which is called for every moment.
 */
export class PrefetchingFollower extends Follower {
  /** How many answers it fetches ahead at once. */
  maxRequests = 1;
  #prefetcher = null;
  #settings = null;
  /** The source and the settings that the prefetcher's answers are of. */
  #key = '';
  #drawn = null;
  #fetchCurrent = this.oneAtATime(() => this.#loadCurrent());

  /** `settings` are added to each query. When they change, what was fetched is dropped. */
  showFetched(moment, settings) {
    const key = JSON.stringify([moment.source, settings]);
    if (key !== this.#key) {
      this.#key = key;
      this.#settings = settings;
      this.#prefetcher = new Prefetcher(
        (query, answers) => this.load(query, answers),
        (error) => this.cannotShow(error.message),
        this.maxRequests,
      );
    }
    const { query, side, speed } = moment;
    const prefetcher = this.#prefetcher;
    // A live run has nothing ahead of the cursor.
    const isPlayed = speed > 0 && !moment.isLive;
    const latest = prefetcher.latest(query.time, speed);
    if (latest && holdsAt(latest, query.time)) {
      this.#present(latest, moment);
    } else if (latest && isPlayed) {
      this.#present(latest, { ...moment, time: latest.to + side.shift });
    } else if (!isPlayed || !prefetcher.isFetchingAhead) {
      this.#fetchCurrent();
    }
    if (isPlayed) prefetcher.fetchAhead({ ...query, ...settings }, speed);
  }

  label() {}

  #isKeyOf(moment) {
    return this.#key === JSON.stringify([moment.source, this.#settings]);
  }

  async #loadCurrent() {
    const asked = this.moment;
    const prefetcher = this.#prefetcher;
    if (asked.lack || !this.#isKeyOf(asked)) return;
    const answer = await prefetcher.fetch({ ...asked.query, ...this.#settings });
    if (prefetcher !== this.#prefetcher || !this.#isKeyOf(this.moment)) return;
    const { time } = this.moment.query;
    const isUpToDate = this.#drawn?.prefetcher === prefetcher && holdsAt(this.#drawn.answer, time);
    if (holdsAt(answer, time)) {
      this.#present(answer, this.moment);
    } else if (!isUpToDate) {
      // An answer that came late is better than none, under the moment that it is of.
      this.#present(answer, asked);
    }
  }

  #present(answer, moment) {
    if (answer !== this.#drawn?.answer) this.draw(answer);
    this.#drawn = { answer, prefetcher: this.#prefetcher };
    this.didShow(moment);
    this.label(answer, moment);
  }
}

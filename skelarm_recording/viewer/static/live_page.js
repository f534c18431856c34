// Following a live run, holding it while paused, and saying when it has stopped.

import { recalledNumbers, rememberNumbers } from './address.js';
import { byId, clamp } from './dom.js';
import { request, requestJson, sleep } from './requests.js';
import { fail, say } from './status.js';

const POLL_MS = 100;
const DESCRIBE_MS = 1000;
const STALLED_MS = 2500;
const LIMIT_COVERAGE = [
  'limit', true, 'each channel that has a limit, in the rows that this page has fetched',
];

async function repeat(task, pauseMs) {
  while (true) {
    try {
      if (!document.hidden) await task();
    } catch (error) {
      fail(error);
      await sleep(DESCRIBE_MS);
    }
    await sleep(pauseMs);
  }
}

export class LivePage {
  /** What to do once a paused page has fetched the rows that it asked for. */
  #afterRows = null;
  #isHeld = false;
  #heard;
  #heardAt = performance.now();

  /** `page` has the run, its timeline and findings, and the functions that show each part. */
  constructor(page, description) {
    this.page = page;
    this.run = page.run;
    this.timeline = page.timeline;
    this.envs = description.envs;
    this.#heard = description.heard;
    byId('track').hidden = this.envs < 2;
    byId('env').max = this.envs - 1;
    byId('env').onchange = ({ target }) => {
      this.#chooseEnvironment(Number(target.value));
      page.tree.keepChoice();
      if (!this.timeline.playing) {
        this.timeline.keepView();
        this.catchUp(() => page.plots.draw());
      }
      page.moveCursor();
    };
    this.#chooseEnvironment(recalledNumbers('env', 1)?.[0]);
    repeat(() => this.#keepInStep(), POLL_MS);
    repeat(() => this.#describe(), DESCRIBE_MS);
  }

  /** Fetch the newest rows once, though the page is paused. */
  catchUp(afterwards) {
    this.#afterRows = afterwards;
  }

  #chooseEnvironment(env) {
    this.run.env = clamp(Math.round(env) || 0, 0, this.envs - 1);
    byId('env').value = this.run.env;
    rememberNumbers('env', this.run.env ? [this.run.env] : null);
  }

  /** One request at a time, so that the server holds the panes of just the rows that are here. */
  async #keepInStep() {
    const { page, run, timeline } = this;
    if (timeline.playing || this.#afterRows) {
      if (this.#isHeld) await request('release', run.query);
      this.#isHeld = false;
      await this.#fetchRows();
    }
    if (!timeline.playing && !this.#isHeld) {
      const held = await requestJson('hold', run.query);
      this.#isHeld = true;
      run.heldClockEpoch = held.clock_epoch;
      page.moveCursor();
    }
  }

  async #fetchRows() {
    const { page, run, timeline } = this;
    const afterwards = this.#afterRows;
    const rows = await run.fetchRows();
    // Rows that were on their way when the user paused would slide the plots.
    const isWanted = timeline.playing || afterwards || !run.channels.length;
    if (rows.env !== run.env || !isWanted) return;
    run.heldClockEpoch = null;
    run.add(rows);
    if (rows.fresh) page.showChannels();
    if (afterwards === this.#afterRows) this.#afterRows = null;
    if (timeline.playing) timeline.follow();
    else afterwards?.();
  }

  async #describe() {
    const { page, run } = this;
    const latest = await requestJson('run');
    this.#showActivity(latest.heard);
    page.showDescription(latest);
    // A paused page keeps the findings of its own run when the clock has jumped since.
    if (latest.clock_epoch !== run.clockEpoch) return;
    const findings = [...latest.findings, ...run.findings];
    const coverage = [LIMIT_COVERAGE, ...latest.coverage];
    page.showFindings([{ count: findings.length, findings, coverage }]);
  }

  /** `heard` counts the messages or rows that have come so far. */
  #showActivity(heard) {
    if (heard !== this.#heard) this.#heardAt = performance.now();
    this.#heard = heard;
    const quietMs = performance.now() - this.#heardAt;
    if (heard > 0 && quietMs > STALLED_MS) {
      const seconds = Math.floor(quietMs / 1000);
      say('data', `No new data for ${seconds} s: the source has paused or stopped.`);
      byId('about').textContent = 'stalled';
      return;
    }
    say('data', '');
    if (!heard) byId('about').textContent = 'waiting';
    else byId('about').textContent = this.timeline.playing ? 'live' : 'paused';
  }
}

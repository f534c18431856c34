// Following a live run, holding it while paused, and saying when it has stopped.

import { recalledNumbers, rememberNumbers } from './address.js';
import { byId } from './dom.js';
import { request, requestJson, sleep } from './requests.js';
import { fail, say } from './status.js';

const POLL_MS = 100;
const DESCRIBE_MS = 1000;
const STALLED_MS = 2500;
const LIMITS = ['limit', true, 'each channel that has a limit, in the rows that this page has fetched'];

async function repeat(task, pauseMs) {
  for (;; await sleep(pauseMs)) {
    if (!document.hidden) await task().catch((error) => fail(error) ?? sleep(DESCRIBE_MS));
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
    Object.assign(this, { page, run: page.run, timeline: page.timeline, envs: description.envs });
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
    this.run.env = Math.min(Math.max(Math.round(env) || 0, 0), this.envs - 1);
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
      const { segment } = await requestJson('hold', run.query);
      this.#isHeld = true;
      run.heldSegment = segment;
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
    run.heldSegment = null;
    run.add(rows);
    if (rows.fresh) page.showChannels();
    if (afterwards === this.#afterRows) this.#afterRows = null;
    if (timeline.playing) timeline.follow();
    else afterwards?.();
  }

  async #describe() {
    const { page, run } = this;
    const latest = await requestJson('run');
    if (latest.heard !== this.#heard) this.#heardAt = performance.now();
    this.#heard = latest.heard;
    const quiet = performance.now() - this.#heardAt;
    const isStalled = latest.heard > 0 && quiet > STALLED_MS;
    say('data', isStalled ? `No new data for ${Math.floor(quiet / 1000)} s: the source has paused or stopped.` : '');
    if (isStalled) byId('about').textContent = 'stalled';
    else if (!latest.heard) byId('about').textContent = 'waiting';
    else byId('about').textContent = this.timeline.playing ? 'live' : 'paused';
    page.showDescription(latest);
    // A paused page keeps the findings of its own run when the clock has jumped since.
    if (latest.segment !== run.segment) return;
    const findings = [...latest.findings, ...run.findings];
    page.showFindings([{ count: findings.length, findings, coverage: [LIMITS, ...latest.coverage] }]);
  }
}

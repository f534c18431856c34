// Wires the findings, the channels, the plots, the time bar and the panes to a run.

import { keepPane, keepValue, remember } from './address.js';
import { Camera } from './cameras.js';
import { Clip } from './clip.js';
import { byId, formatCount, formatTime, setText } from './dom.js';
import { listenToExpressions } from './expressions.js';
import { FileRun } from './file_run.js';
import { Findings } from './findings.js';
import { showHealth } from './health.js';
import { listenToKeys } from './keys.js';
import { arrangePanes, enlargeButton } from './layout.js';
import { LivePage } from './live_page.js';
import { LiveRun } from './live_run.js';
import { Logs } from './logs.js';
import { Messages } from './messages.js';
import { Moments } from './moment.js';
import { Plots } from './plots.js';
import { Readings } from './readings.js';
import { requestJson, sleep } from './requests.js';
import { ScenePane } from './scene_pane.js';
import { fail } from './status.js';
import { Timeline } from './timeline.js';
import { Tree } from './tree.js';

const SEARCH_POLL_MS = 200;
const AROUND_FINDING_S = 2;

class RunPage {
  /** The followers of the cursor that show one run. */
  #panes = [];
  #cameraNames = new Set();
  /** The panes wait for the first plots, which they would otherwise slow down. */
  #isDrawn = false;
  #isWhole = false;

  constructor(description) {
    const { live, routes, sides } = description;
    const run = live ? new LiveRun() : new FileRun(description);
    const timeline = new Timeline(run, live, () => this.plots.draw(), () => this.moveCursor());
    this.run = run;
    this.timeline = timeline;
    const topics = Object.assign({}, ...sides.map((side) => side.topics));
    this.moments = new Moments(run, timeline);
    this.moments.sides = sides;
    this.plots = new Plots(run, timeline, (lines) => this.#drawn(lines));
    this.readings = new Readings(run, this.plots, () => this.#comparedSpans());
    this.tree = new Tree(topics, routes.includes('expression'), () => {
      this.plots.show(this.tree.chosen);
      this.messages?.tick();
    });
    this.findings = new Findings((finding) => this.#goTo(finding));
    if (routes.includes('logs')) this.#panes.push(new Logs((time) => timeline.seek(time)));
    if (routes.includes('message')) {
      this.messages = new Messages(topics, this.tree);
      this.#panes.push(this.messages);
    }
    if (routes.includes('expression')) listenToExpressions(this.tree, sides);
    if (sides.some((side) => side.scene)) this.#panes.push(new ScenePane());
    if (sides.some((side) => side.clip)) this.clip = new Clip(this.moments);
    for (const name of ['findings', 'channels', 'plot-pane', 'cameras', 'clip', 'health']) {
      keepPane(byId(name), () => this.moveCursor());
    }
    arrangePanes();
    this.#offerSides(sides);
    this.#listenToTimeBar();
    listenToKeys(timeline, this.clip);
  }

  #listenToTimeBar() {
    const { timeline } = this;
    byId('play').onclick = () => timeline.play(!timeline.playing);
    byId('speed').hidden = timeline.isLive;
    byId('speed').onchange = (event) => { timeline.speed = Number(event.target.value); };
    byId('scrub').oninput = (event) => timeline.seek(Number(event.target.value));
    byId('zoom-in').onclick = () => timeline.zoomBy(0.5);
    byId('zoom-out').onclick = () => timeline.zoomBy(2);
    byId('fit').onclick = () => timeline.fit();
  }

  #offerSides(sides) {
    if (sides.length < 2) return;
    byId('sides').hidden = false;
    byId('side').append(...sides.map(({ title }, place) => new Option(title, place)));
    keepValue(byId('side'), 'side', () => this.#chooseSide(Number(byId('side').value)));
    this.#chooseSide(Number(byId('side').value));
  }

  #chooseSide(place) {
    const { moments } = this;
    if (moments.sides.length < 2) return;
    moments.place = place;
    byId('side').value = place;
    remember('side', place ? String(place) : '');
    const { title } = moments.sides[place];
    for (const tag of document.querySelectorAll('.of-run')) tag.textContent = title;
    this.clip?.show();
    this.moveCursor();
  }

  #comparedSpans() {
    const { sides } = this.moments;
    if (sides.length < 2) return [];
    return sides.map(({ span, shift }) => span.map((time) => time + shift));
  }

  showChannels() {
    const { refLabel, isCompared } = this.run;
    const label = byId('reference');
    label.hidden = !refLabel;
    label.textContent = refLabel;
    label.className = isCompared ? 'second' : '';
    this.tree.show(this.run.channels);
  }

  showDescription(latest) {
    this.moments.sides = latest.sides;
    for (const name of latest.sides.flatMap((side) => side.cameras)) {
      if (!this.#cameraNames.has(name)) this.#addCamera(name);
    }
    showHealth(latest);
    if (!latest.live) {
      const words = [`${latest.duration.toFixed(1)} s, ${formatCount(latest.frames)} frames`];
      if (latest.about && latest.about !== latest.title) words.push(latest.about);
      byId('about').textContent = words.join(' · ');
    }
    this.clip?.show();
    this.moveCursor();
  }

  #addCamera(name) {
    const camera = new Camera(name, (time) => this.timeline.beginAt(time));
    camera.root.append(enlargeButton(camera.root, `camera:${name}`));
    this.#cameraNames.add(name);
    this.#panes.push(camera);
  }

  showFindings(runs) {
    const hadAny = this.plots.findings.length > 0;
    this.findings.show(runs);
    this.plots.findings = this.findings.timed;
    if (hadAny || this.findings.timed.length) this.plots.draw();
  }

  moveCursor() {
    const { run, timeline } = this;
    const time = timeline.cursor;
    this.plots.moveCursor();
    Object.assign(byId('scrub'), { min: run.span[0], max: run.span[1], value: time });
    setText(byId('time'), formatTime(time));
    byId('time').dataset.time = time;
    const resume = timeline.isLive ? 'Follow' : 'Play';
    setText(byId('play'), timeline.playing ? 'Pause' : resume);
    this.readings.seek(this.moments.forPlots());
    if (!this.#isDrawn) return;
    for (const pane of this.#panes) pane.seek(this.moments.forPanes());
  }

  #drawn(lines) {
    const { run, timeline } = this;
    const isWhole = !lines || lines.read === 1;
    if (lines?.read === 1) this.#avoidWhatIsEmpty(lines);
    if (!timeline.isLive && isWhole && !this.#isWhole) {
      this.#isWhole = true;
      this.#search().catch((error) => this.findings.showFailure(error));
      // Reading may correct the length, and find damage.
      requestJson('run').then((latest) => this.showDescription(latest), fail);
    }
    this.#isDrawn ||= isWhole;
    this.findings.placeTicks(run.span);
    this.moveCursor();
  }

  /** Begin where the lines begin, and plot no channel unasked that has no values. */
  #avoidWhatIsEmpty({ measured, references }) {
    const { run, timeline } = this;
    const empty = [];
    for (const [id, { times, values }] of measured) {
      const first = values.findIndex(Number.isFinite);
      if (first < 0) empty.push(id);
      else timeline.beginAt(times[first]);
    }
    const hasRows = !run.lackAt(run.span[1]);
    if (timeline.isWhole && hasRows) this.tree.avoid(empty);
    this.tree.dropEmpty(empty.filter((id) => !references.get(id).values.some(Number.isFinite)));
  }

  async #search() {
    let runs = await requestJson('findings');
    while (!runs) {
      await sleep(SEARCH_POLL_MS);
      runs = await requestJson('findings');
    }
    this.showFindings(runs);
  }

  #goTo({ time, end, peak, channels, place }) {
    const { run, timeline } = this;
    const go = () => timeline.goTo(peak, [time - AROUND_FINDING_S, end + AROUND_FINDING_S]);
    go();
    if (timeline.isLive && peak > run.span[1]) this.live.catchUp(go);
    this.#chooseSide(place);
    if (channels.length) this.tree.suggest(channels);
    this.plots.main.scrollIntoView({ block: 'nearest' });
  }
}

export function showRun(description) {
  const page = new RunPage(description);
  page.showDescription(description);
  page.showChannels();
  if (description.live) page.live = new LivePage(page, description);
}

// Wires the tree, the plots, the timeline and the side bar to a run.

import { byId } from './dom.js';
import { FileRun } from './file_run.js';
import { LiveRun } from './live_run.js';
import { COLOURS, Panel } from './panel.js';
import { coalesced, request } from './requests.js';
import { Camera, showHealth } from './side.js';
import { Timeline } from './timeline.js';
import { Tree } from './tree.js';

const POLL_MS = 100;
const DESCRIBE_MS = 1000;
const main = document.querySelector('main');
const cameras = new Map();
let panels = [];
let places = [];
let isDescribed = false;

function say(text, isBad = false) {
  Object.assign(byId('status'), { textContent: text, title: text, className: isBad ? 'bad' : '' });
}
const fail = (error) => say(error.message, true);
const describe = async () => (await request('run')).json();
const sleep = (ms) => new Promise((resolve) => { setTimeout(resolve, ms); });

const description = await describe().catch((error) => {
  fail(error);
  throw error;
});
const run = description.live ? new LiveRun() : new FileRun(description);

const drawPlots = coalesced(async () => {
  const [drawn, view] = [panels, timeline.view];
  const size = [main.clientWidth, main.clientHeight];
  if (!drawn.length) return;
  const width = Math.min(Math.max(size[0], 100), 4096);
  const lines = await run.lines(places, ...view, width);
  if (drawn !== panels) return;
  for (const panel of panels) {
    panel.draw(lines, view, run.marks);
    panel.resize((size[1] - 4) / panels.length);
  }
  if (lines.read > 0) document.body.dataset.read = lines.read;
  if (lines.read < 1 || (!description.live && String(view) !== String(timeline.view))) drawPlots();
  if (!description.live) say(lines.read < 1 ? `Reading… ${Math.floor(100 * lines.read)}%` : '');
  if (lines.read === 1) moveCursor();
  // Reading may correct the length, and find damage.
  if (!description.live && lines.read === 1 && !isDescribed) {
    isDescribed = true;
    showDescription(await describe());
  }
}, fail);

// The plots may be decimated, so the rows on either side of the cursor are asked for.
const readOut = coalesced(async () => {
  const [drawn, time] = [panels, timeline.cursor];
  if (!drawn[0]?.isWhole) return;
  const lines = await run.lines(places, time, time, 64);
  const distances = Array.from(lines.times, (each) => Math.abs(each - time));
  const row = distances.indexOf(Math.min(...distances));
  const inGap = distances[row] > Math.max(5 * run.step, 0.25);
  for (const panel of drawn) panel.readOut(lines, inGap ? -1 : row);
}, fail);

function moveCursor() {
  const time = timeline.cursor;
  for (const panel of panels) panel.moveCursor(time);
  for (const camera of cameras.values()) camera.seek(time);
  Object.assign(byId('scrub'), { min: run.span[0], max: run.span[1], value: time });
  byId('time').textContent = `${time.toFixed(3)} s`;
  byId('play').textContent = timeline.playing ? 'Pause' : description.live ? 'Follow' : 'Play';
  readOut();
}

function buildPanels() {
  places = tree.places;
  const groups = new Map();
  for (const place of places) {
    const channel = run.channels[place];
    const key = byId('split').checked ? place : JSON.stringify([channel.group, channel.unit]);
    groups.set(key, [...(groups.get(key) ?? []), { place, channel }]);
  }
  const stack = [...groups.values()].flatMap((members) => {
    const count = Math.ceil(members.length / COLOURS.length);
    const size = Math.ceil(members.length / count);
    return Array.from({ length: count }, (_, i) => members.slice(i * size, (i + 1) * size));
  });
  const scrolled = main.scrollTop;
  for (const panel of panels) panel.remove();
  panels = stack.map((members, i) => new Panel(byId('plots'), members, i === 0, timeline));
  main.scrollTop = scrolled;
  const nothing = description.live ? 'Waiting for data…' : 'This recording has no channels.';
  byId('empty').hidden = panels.length > 0;
  byId('empty').textContent = run.channels.length ? 'Choose channels to plot.' : nothing;
  drawPlots();
}

function showChannels() {
  Object.assign(byId('reference'), { hidden: !run.refLabel, textContent: run.refLabel });
  tree.show(run.channels);
  buildPanels();
}

function showDescription(latest) {
  byId('title').textContent = document.title = latest.title;
  for (const camera of latest.cameras) {
    if (!cameras.has(camera.name)) cameras.set(camera.name, new Camera(camera));
    cameras.get(camera.name).step = camera.step;
  }
  document.querySelector('aside').hidden = !showHealth(latest) && !cameras.size;
  if (latest.live) {
    byId('track').hidden = latest.envs < 2;
    byId('env').max = latest.envs - 1;
    run.env = Math.min(run.env, latest.envs - 1);
    byId('about').textContent = 'live';
  } else {
    const size = `${(run.span[1] - run.span[0]).toFixed(1)} s, ${latest.frames.toLocaleString('en')} frames`;
    byId('about').textContent = [size, latest.about].filter((text) => text && text !== latest.title).join(' · ');
  }
}

async function followLive() {
  let described = 0;
  let failed = false;
  for (;; await sleep(failed ? DESCRIBE_MS : POLL_MS)) {
    if (!timeline.playing || document.hidden) continue;
    try {
      if (failed || performance.now() - described > DESCRIBE_MS) {
        showDescription(await describe());
        described = performance.now();
      }
      if (await run.update()) showChannels();
      if (timeline.playing) timeline.follow();
      if (failed) say('');
      failed = false;
    } catch (error) {
      say(`${error.message} Trying again…`, true);
      failed = true;
    }
  }
}

const timeline = new Timeline(run, description.live, drawPlots, moveCursor);
const tree = new Tree(buildPanels);

byId('split').onchange = buildPanels;
byId('play').onclick = () => timeline.play(!timeline.playing);
byId('speed').hidden = description.live;
byId('speed').onchange = (event) => { timeline.speed = Number(event.target.value); };
byId('scrub').oninput = (event) => timeline.seek(Number(event.target.value));
byId('zoom-in').onclick = () => timeline.zoomBy(0.5);
byId('zoom-out').onclick = () => timeline.zoomBy(2);
byId('fit').onclick = () => timeline.fit();
byId('env').onchange = ({ target }) => {
  run.env = Math.min(Math.max(Math.round(Number(target.value)), 0), Number(target.max));
  target.value = run.env;
  timeline.play(true);
};
document.addEventListener('keydown', (event) => {
  const frames = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.target.matches('#search, #env, select') || event.altKey) return;
  if (frames) timeline.stepBy(frames);
  else if (event.key === ' ' && event.target.matches('body, #scrub')) timeline.play(!timeline.playing);
  else return;
  event.preventDefault();
});

showDescription(description);
showChannels();
moveCursor();
addEventListener('resize', drawPlots);
if (description.live) followLive();

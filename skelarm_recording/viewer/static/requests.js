// Talking to the server.

import { writeAddress } from './address.js';
import { fail, say } from './status.js';

const PING_MS = 1000;
const PING_TIMEOUT_MS = 4000;
/** The headers that tell one viewer, and one state of a folder's run, from another. */
const known = { 'X-Viewer': null, 'X-Edition': null };
let source = null;
let reloading = null;

export const sleep = (ms) => new Promise((resolve) => { setTimeout(resolve, ms); });

async function send(route, parameters, options) {
  // In a folder, the page's own query names the run.
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(parameters)) query.append(name, value);
  return fetch(`api/${route}?${query}`, options).catch(() => {
    throw Object.assign(new Error('The server does not answer.'), { isUnanswered: true });
  });
}

/** Load the page again, with its view if the server shows the same source as before. */
async function reload() {
  const latest = await send('run', {}).then((response) => response.json()).catch(() => null);
  writeAddress();
  if (latest?.source !== source) history.replaceState(null, '', location.pathname);
  location.reload();
  await new Promise(() => {});
}

export async function request(route, parameters = {}, options = {}) {
  const response = await send(route, parameters, options);
  for (const name of Object.keys(known)) {
    const value = response.headers.get(name);
    known[name] ??= value;
    // Nothing on this page describes the answers of another viewer, or of a run recorded anew.
    if (value && value !== known[name]) reloading ??= reload();
  }
  await reloading;
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Resolve to what the server shows, as the page opens. */
export async function requestDescription() {
  const description = await requestJson('run', { opening: 1 });
  source = description.source;
  return description;
}

/** Ask the server to write. Its own word, which no other site can read, shows who asks. */
export async function post(route, parameters) {
  const headers = { 'X-Viewer': known['X-Viewer'] };
  const response = await request(route, parameters, { method: 'POST', headers });
  return response.json();
}

/** Resolve to the reply's value, or to null if the server has none yet. */
export async function requestJson(route, parameters) {
  const response = await request(route, parameters);
  return response.status === 204 ? null : response.json();
}

/** Say within seconds when the server has stopped or is suspended, whatever the page is doing. */
export async function watchServer() {
  while (true) {
    if (!document.hidden) {
      const signal = AbortSignal.timeout(PING_TIMEOUT_MS);
      await request('ping', {}, { signal }).then(() => say('server', ''), fail);
    }
    await sleep(PING_MS);
  }
}

/** Fetch what encode_rows wrote, with data, ref and meta each as a list of columns. */
export async function requestRows(route, parameters) {
  const buffer = await (await request(route, parameters)).arrayBuffer();
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const result = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
  const rows = result.end - result.start;
  ['data', 'ref', 'meta'].forEach((name, which) => {
    const Type = result.dtypes[which] === '<f8' ? Float64Array : Float32Array;
    const width = result.cols[which];
    const flat = new Type(buffer.slice(offset, offset + rows * width * Type.BYTES_PER_ELEMENT));
    offset += flat.byteLength;
    result[name] = Array.from({ length: width }, (_, column) => {
      const values = new Float64Array(rows);
      for (let row = 0; row < rows; row++) values[row] = flat[row * width + column];
      return values;
    });
  });
  return result;
}

/**
 * Wrap a task so that calls made while it runs become one more run, after `pauseMs`.
 * The element `busy`, if there is one, is marked as such until the last run has ended.
 */
export function coalesced(task, onError, { pauseMs = 0, busy = null } = {}) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    busy?.setAttribute('aria-busy', 'true');
    while (isWanted) {
      isWanted = false;
      await task().catch(onError);
      if (pauseMs) await sleep(pauseMs);
    }
    isRunning = false;
    busy?.removeAttribute('aria-busy');
  };
}

// A topic's message at the cursor as a tree, in which a click on a number plots it.

import { keepPane, keepValue } from './address.js';
import { bodyOf, byId, element, formatCount, formatTime } from './dom.js';
import { Follower } from './moment.js';
import { requestJson } from './requests.js';

const PAUSE_MS = 100;
const PAGE = 100;
/** Branches begin open down to this depth, unless they are sequences longer than this. */
const OPEN_DEPTH = 3;
const OPEN_LENGTH = 16;
/** A message that is older than this at the cursor has its age beside it. */
const OLD_S = 1;

/** What names a sequence's element. Publishers of one topic differ in the order of theirs. */
function keyOf({ type, values }, path, item, index) {
  const joints = type === 'sensor_msgs/msg/JointState' && path !== 'name' ? values.name : [];
  const name = type === 'tf2_msgs/msg/TFMessage' ? item.child_frame_id : joints[index];
  return name ? `@${name}` : String(index);
}

/** Where a field is: its `path` as a channel names it, its `place` by index, and its `depth`. */
function inside({ path, place, depth }, key, index = key) {
  return {
    path: path ? `${path}.${key}` : key,
    place: place ? `${place}.${index}` : index,
    depth: depth + 1,
  };
}

/** The length of a sequence, whether or not it was sent whole. A nested message has none. */
function lengthOf(value) {
  return Array.isArray(value) ? value.length : value.$length;
}

/** Fetch a long text, or a page of a long sequence, which the message came without. */
async function fetchPart(message, { place }, first = 0) {
  return (await requestJson('message', { ...message.query, path: place, first })).values;
}

export class Messages extends Follower {
  #shown = '';
  /** By topic and path, whether the user opened or closed a branch. */
  #opened = new Map();

  /** `types` is by topic. `tree` has the chosen channels. */
  constructor(types, tree) {
    super(bodyOf('messages'));
    this.tree = tree;
    this.show = this.oneAtATime(() => this.#load(), PAUSE_MS);
    byId('messages').hidden = false;
    byId('topic').append(...Object.keys(types).sort().map((name) => new Option(name)));
    keepPane(byId('messages'), () => this.refresh());
    keepValue(byId('topic'), 'topic', () => this.refresh());
  }

  /** Show which numbers are plotted. */
  tick() {
    for (const button of byId('fields').querySelectorAll('button[value]')) {
      button.ariaPressed = this.tree.has(button.value);
    }
  }

  #say(text) {
    this.#shown = '';
    byId('message-time').textContent = '';
    byId('fields').replaceChildren(element('p', {}, text));
  }

  async #load() {
    const { moment } = this;
    if (moment.lack || !byId('messages').open) return;
    const topic = byId('topic').value;
    if (!topic) {
      this.#say('This file holds no messages, only frames.');
    } else if (!Object.hasOwn(moment.side.topics, topic)) {
      this.#say(`${moment.side.title} has no ${topic}.`);
    } else {
      this.#present(topic, await requestJson('message', { ...moment.query, topic }), moment);
    }
    this.didShow(moment);
  }

  #present(topic, { time, values }, moment) {
    if (!values) {
      this.#say('No message yet.');
      return;
    }
    const age = moment.query.time - time;
    const ageText = age > OLD_S ? `, ${age.toFixed(1)} s old` : '';
    byId('message-time').textContent = formatTime(time + moment.side.shift) + ageText;
    const shown = `${moment.source} ${topic} ${time}`;
    if (this.#shown === shown) return;
    this.#shown = shown;
    const type = moment.side.topics[topic];
    const message = { topic, values, type, query: { ...moment.query, topic } };
    const top = { path: '', place: '', depth: 0 };
    byId('fields').replaceChildren(...this.#children(message, values, top));
  }

  #children(message, value, where) {
    const length = lengthOf(value);
    if (length !== undefined) return this.#elements(message, value, where, 0, length);
    const fields = Object.entries(value);
    return fields.map(([key, item]) => this.#field(message, key, item, inside(where, key)));
  }

  /** Return the elements from `first` to `end`, or up to a page of branches that hold them. */
  #elements(message, sequence, where, first, end) {
    if (end - first <= PAGE) {
      const rows = (items) => items.map((item, i) => {
        const key = keyOf(message, where.path, item, first + i);
        return this.#field(message, key, item, inside(where, key, first + i));
      });
      if (Array.isArray(sequence)) return rows(sequence.slice(first, end));
      return fetchPart(message, where, first).then(rows);
    }
    let size = PAGE;
    while (size * PAGE < end - first) size *= PAGE;
    return Array.from({ length: Math.ceil((end - first) / size) }, (_, i) => {
      const from = first + i * size;
      const to = Math.min(from + size, end);
      const label = `${from} to ${to - 1}`;
      const children = () => this.#elements(message, sequence, where, from, to);
      return this.#branch(`${message.topic}:${where.path} ${label}`, label, false, children);
    });
  }

  #field(message, key, value, where) {
    const id = `${message.topic}:${where.path}`;
    const name = key.replace(/^@/, '');
    const nameCell = element('span', {}, name);
    const row = (content) => element('div', { className: 'field' }, nameCell, content);
    if (typeof value === 'string') return row(element('span', { className: 'text' }, value));
    if (value.$text) return row(this.#longText(message, value, where));
    if (typeof value !== 'object' || value.$number) return row(this.#number(id, value));
    const length = lengthOf(value);
    const label = length === undefined ? name : `${name} [${length}]`;
    const isOpen = where.depth <= OPEN_DEPTH && key !== 'header' && (length ?? 0) <= OPEN_LENGTH;
    return this.#branch(id, label, isOpen, () => this.#children(message, value, where));
  }

  #number(id, value) {
    const text = value.$number ?? String(value);
    const button = element('button', { value: id, title: 'Plot it' }, text);
    button.ariaPressed = this.tree.has(id);
    button.onclick = () => this.tree.toggle(id);
    return button;
  }

  #longText(message, { $text, $length }, where) {
    const all = element('button', {}, `Show all ${formatCount($length)} characters`);
    const text = element('span', { className: 'text' }, all, `\n${$text}…`);
    all.onclick = () => fetchPart(message, where).then((whole) => {
      text.replaceChildren(whole);
      text.classList.add('whole');
    }, (error) => this.cannotShow(error.message));
    return text;
  }

  /** `children` is called when the branch is first open. It may return a promise. */
  #branch(id, label, isOpen, children) {
    const summary = element('summary', {}, label);
    const branch = element('details', { open: this.#opened.get(id) ?? isOpen }, summary);
    let isFilled = false;
    const fill = async () => {
      isFilled = true;
      try {
        branch.append(...await children());
      } catch (error) {
        branch.append(element('p', { className: 'bad' }, error.message));
      }
    };
    if (branch.open) fill();
    summary.onclick = () => {
      this.#opened.set(id, !branch.open);
      if (!isFilled) fill();
    };
    return branch;
  }
}

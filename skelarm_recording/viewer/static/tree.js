// The searchable tree of channels, and which of them are chosen.

import { recalledList, remember } from './address.js';
import { byId, element, wrappingName } from './dom.js';
import { expressionChannel } from './expressions.js';

const MAX_CHOSEN = 256;
const FIRST_GROUPS = 4;
const FIRST_OF_GROUP = 8;
// The groups that are plotted at first, best first.
const PREFERRED = [
  /^((Left|Right) (leg|arm)|Legs|Arms|Torso|Head|Other|Joints|Other joints)$/,
  /^(Joint torques|Feet \(|Rewards \(weighted)/,
  /^(Joint velocities|Root position)$/,
  /^(?!Age of|clock\.|rosout|mission_time|.*covariance)/,
  /^/,
];

export class Tree {
  #groups = [];
  #chosen = new Set();
  /** Until then, the tree chooses what to plot. */
  #hasUserChosen = false;
  #isSuggested = false;
  #channels = [];
  /** Channels that turned out to have no values, and so are not plotted unasked. */
  #empty = new Set();

  /** An id `/topic:path` is a number in the messages of one of `topics`. `=…` is an expression. */
  constructor(topics, hasExpressions, onChange) {
    this.topics = topics;
    this.hasExpressions = hasExpressions;
    this.onChange = onChange;
    this.#hasUserChosen = recalledList('c') !== null;
    this.#chosen = new Set(recalledList('c')?.slice(0, MAX_CHOSEN));
    byId('search').oninput = () => this.#filter();
    byId('search').onkeydown = (event) => {
      if (event.key !== 'Enter' || !byId('unmatched').hidden) return;
      this.#chosen.clear();
      this.#choose(this.#leaves.filter((leaf) => !leaf.label.hidden), true);
    };
    byId('none').onclick = () => this.chooseOnly([]);
  }

  get #leaves() {
    return this.#groups.flatMap((group) => group.leaves);
  }

  get chosen() {
    return this.#leaves.filter((leaf) => this.#chosen.has(leaf.id)).map((leaf) => leaf.channel);
  }

  has(id) {
    return this.#chosen.has(id);
  }

  toggle(id) {
    this.#choose([{ id }], !this.#chosen.has(id));
    this.show(this.#channels);
  }

  /** Plot these too, above the listed channels. */
  add(ids) {
    if (!ids.length) return;
    this.#choose(ids.map((id) => ({ id })), true);
    this.show(this.#channels);
  }

  /** Keep what is plotted now, as if the user had chosen it. */
  keepChoice() {
    this.#hasUserChosen = true;
  }

  chooseOnly(ids) {
    this.#chosen.clear();
    this.#choose(ids.map((id) => ({ id })), true);
  }

  /** Plot just these, until `dropEmpty` finds that some have no values. */
  suggest(ids) {
    this.chooseOnly(ids);
    this.#isSuggested = true;
  }

  /** Of suggested channels, leave out those that have nothing in view, unless all are such. */
  dropEmpty(ids) {
    const isWanted = this.#isSuggested && ids.length && ids.length < this.#chosen.size;
    this.#isSuggested = false;
    if (isWanted) this.#choose(ids.map((id) => ({ id })), false);
  }

  /** Put other channels in the place of these, unless the user has chosen. */
  avoid(ids) {
    if (this.#hasUserChosen || ids.every((id) => this.#empty.has(id))) return;
    for (const id of ids) this.#empty.add(id);
    this.show(this.#channels);
  }

  /** List the channels. Those already chosen stay so. */
  show(channels) {
    if (channels !== this.#channels) this.#empty.clear();
    this.#channels = channels;
    const members = new Map();
    for (const channel of [...this.#fields(), ...channels]) {
      if (!members.has(channel.group)) members.set(channel.group, []);
      members.get(channel.group).push(this.#leaf(channel));
    }
    this.#groups = [...members].map(([name, leaves]) => this.#group(name, leaves));
    if (!this.#hasUserChosen) this.#chooseFirst();
    for (const group of this.#groups) {
      group.details.open = group.leaves.some((leaf) => this.#chosen.has(leaf.id));
    }
    byId('tree').replaceChildren(...this.#groups.map((group) => group.details));
    this.#filter();
    this.onChange();
  }

  /** Describe the chosen numbers of messages, and expressions. */
  #fields() {
    return [...this.#chosen].flatMap((id) => {
      if (id.startsWith('=') && this.hasExpressions) return [expressionChannel(id)];
      const [, topic, path] = id.match(/^(.*?):(.*)$/) ?? [];
      const isListed = this.#channels.some((channel) => channel.id === id);
      if (isListed || !Object.hasOwn(this.topics, topic)) return [];
      return [{ id, name: path.replace('.@', '.'), group: topic, unit: '' }];
    });
  }

  #chooseFirst() {
    const rank = (group) => PREFERRED.findIndex((pattern) => pattern.test(group.name));
    const sorted = [...this.#groups].sort((a, b) => rank(a) - rank(b));
    const groups = sorted.map((group) => group.leaves.filter((leaf) => !this.#empty.has(leaf.id)));
    const firsts = groups.filter((leaves) => leaves.length).slice(0, FIRST_GROUPS);
    const chosen = firsts.flatMap((leaves) => leaves.slice(0, FIRST_OF_GROUP));
    this.#chosen = new Set(chosen.map((leaf) => leaf.id));
  }

  #leaf(channel) {
    const box = element('input', { type: 'checkbox' });
    const label = element('label', {}, box, wrappingName(channel.name, channel.id));
    const text = `${channel.group} ${channel.id} ${channel.name}`.toLowerCase();
    const leaf = { id: channel.id, channel, box, label, text };
    box.onchange = () => this.#choose([leaf], box.checked);
    return leaf;
  }

  #group(name, leaves) {
    const box = element('input', { type: 'checkbox', ariaLabel: name });
    const count = element('span', { className: 'count' });
    const details = element('details', {}, element('summary', {}, box, wrappingName(name), count));
    for (const leaf of leaves) details.append(leaf.label);
    box.onchange = () => this.#choose(leaves.filter((leaf) => !leaf.label.hidden), box.checked);
    return { name, leaves, box, count, details };
  }

  #choose(leaves, wanted) {
    this.#hasUserChosen = true;
    this.#isSuggested = false;
    for (const { id } of leaves) {
      if (!wanted) this.#chosen.delete(id);
      else if (this.#chosen.size < MAX_CHOSEN) this.#chosen.add(id);
    }
    byId('full').hidden = this.#chosen.size < MAX_CHOSEN;
    remember('c', [...this.#chosen]);
    this.#tick();
    this.onChange();
  }

  #filter() {
    const words = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { leaves, details } of this.#groups) {
      for (const { label, text } of leaves) {
        label.hidden = !words.every((word) => text.includes(word));
      }
      details.hidden = leaves.every((leaf) => leaf.label.hidden);
      if (words.length) details.open = true;
    }
    const hasMatch = this.#groups.some((group) => !group.details.hidden);
    byId('unmatched').hidden = !words.length || hasMatch;
    this.#tick();
  }

  #tick() {
    for (const { leaves, box, count } of this.#groups) {
      for (const leaf of leaves) leaf.box.checked = this.#chosen.has(leaf.id);
      const listed = leaves.filter((leaf) => !leaf.label.hidden);
      box.checked = listed.every((leaf) => leaf.box.checked);
      box.indeterminate = !box.checked && listed.some((leaf) => leaf.box.checked);
      count.textContent = listed.length;
    }
  }
}

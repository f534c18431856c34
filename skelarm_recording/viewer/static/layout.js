// Where the panes are and how large, which the address keeps.

import { recalled, recalledNumbers, remember, rememberNumbers } from './address.js';
import { byId, clamp, element } from './dom.js';

const columns = [...document.querySelectorAll('.column')];
const MIN_SHARE = 10;
const MAX_SHARE = 60;
const KEY_STEP_SHARE = 2;
const panesOf = (column) => [...column.children].filter((child) => child.matches('.pane'));
/** By name, what can be enlarged: panes, and single cameras. */
const enlargeable = new Map();

function toolButton(text, label, onClick) {
  const button = element('button', { type: 'button', title: label, ariaLabel: label }, text);
  button.onclick = (event) => {
    // The button is in a pane's title, which a click would also close.
    event.preventDefault();
    event.stopPropagation();
    onClick();
  };
  return button;
}

function enlarge(name) {
  remember('large', name);
  const root = enlargeable.get(name);
  const pane = root?.closest('.pane');
  for (const each of document.querySelectorAll('.large')) each.classList.remove('large');
  root?.classList.add('large');
  pane?.classList.add('large');
  if (pane) pane.open = true;
}

/** Return a button that gives `root` the whole page, and takes that back. */
export function enlargeButton(root, name) {
  enlargeable.set(name, root);
  if (recalled('large') === name) enlarge(name);
  const toggle = () => enlarge(root.matches('.large') ? '' : name);
  const button = toolButton('⤢', 'Enlarge, or go back (Esc)', toggle);
  button.className = 'enlarge';
  return button;
}

function move(pane, sideways, down) {
  const focused = document.activeElement;
  const shown = panesOf(pane.parentElement).filter((each) => !each.hidden);
  const neighbour = shown[shown.indexOf(pane) + down];
  if (sideways) columns[columns.indexOf(pane.parentElement) + sideways]?.prepend(pane);
  else if (down < 0) neighbour?.before(pane);
  else neighbour?.after(pane);
  focused.focus();
  const idsOf = (column) => panesOf(column).map(({ id }) => id).join('.');
  remember('layout', columns.map(idsOf).join('_'));
}

function addTools(pane) {
  const tools = element(
    'span',
    { className: 'tools' },
    toolButton('←', 'Move left', () => move(pane, -1, 0)),
    toolButton('↑', 'Move up', () => move(pane, 0, -1)),
    toolButton('↓', 'Move down', () => move(pane, 0, 1)),
    toolButton('→', 'Move right', () => move(pane, 1, 0)),
    enlargeButton(pane, pane.id),
  );
  pane.firstElementChild.append(tools);
}

/** Let the dividers set the outer columns' widths, in percent of the page's. */
function listenToDividers() {
  const outer = [columns[0], columns.at(-1)];
  const shareOf = (column) => (100 * column.offsetWidth) / innerWidth;
  const setShares = (shares) => {
    const kept = shares.map((share) => Math.round(clamp(share, MIN_SHARE, MAX_SHARE)));
    kept.forEach((share, i) => outer[i].style.setProperty('--width', `${share}vw`));
    rememberNumbers('widths', kept);
  };
  if (recalledNumbers('widths', 2)) setShares(recalledNumbers('widths', 2));
  document.querySelectorAll('.divider').forEach((divider, which) => {
    const isLeft = which === 0;
    const setShare = (share) => {
      const shares = outer.map(shareOf);
      shares[which] = share;
      setShares(shares);
    };
    divider.onpointerdown = (event) => {
      event.preventDefault();
      divider.setPointerCapture(event.pointerId);
    };
    divider.onpointermove = ({ pointerId, clientX }) => {
      const width = isLeft ? clientX : innerWidth - clientX;
      if (divider.hasPointerCapture(pointerId)) setShare((100 * width) / innerWidth);
    };
    divider.onkeydown = (event) => {
      const rightward = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!rightward) return;
      event.stopPropagation();
      setShare(shareOf(outer[which]) + (isLeft ? rightward : -rightward) * KEY_STEP_SHARE);
    };
  });
}

export function arrangePanes() {
  const panes = columns.flatMap(panesOf);
  recalled('layout')?.split('_').forEach((ids, place) => {
    const listed = ids.split('.').map(byId).filter((pane) => panes.includes(pane));
    columns[place]?.prepend(...listed);
  });
  panes.forEach(addTools);
  listenToDividers();
  addEventListener('keydown', ({ key }) => {
    if (key === 'Escape') enlarge('');
  });
}

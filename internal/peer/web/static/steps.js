// Draws a workflow's steps in columns, by what they await.
import { h, svg } from './dom.js';
import { jobLink, plural, shorten } from './parts.js';

const [stepWidth, stepHeight, columnWidth, gap] = [168, 46, 216, 12];
const [mostRows, mostColumns, mostLanes] = [12, 200, 30];
const urgency = ['failed', 'running', 'waiting', 'cancelled', 'succeeded'];

// columnsOf relies on each step coming after those that it awaits.
function columnsOf(steps) {
  const [depths, columns] = [new Map(), []];
  for (const step of steps) {
    const depth = (step.after ?? []).reduce((deepest, id) => Math.max(deepest, (depths.get(id) ?? -1) + 1), 0);
    depths.set(step.id, depth);
    (columns[depth] ??= []).push(step);
  }
  return columns;
}

// connect gives each item the items of the column before that lead to it. An edge that skips columns gets a lane in each, so
// that it runs behind no step. Only edges from one step share a lane. It returns how many edges found no room.
function connect(columns) {
  const boxes = new Map(columns.flatMap((column, i) => column.map((box) => [box.step.id, { box, i }])));
  const lanes = columns.map(() => new Map());
  let left = 0;
  for (const { box, i: end } of boxes.values()) {
    for (const id of (box.step.after ?? []).filter((awaited) => boxes.has(awaited))) {
      let { box: from, i: start } = boxes.get(id);
      if (lanes.slice(start + 1, end).some((taken) => !taken.has(id) && taken.size >= mostLanes)) {
        left++;
        continue;
      }
      for (let i = start + 1; i < end; i++) {
        if (!lanes[i].has(id)) lanes[i].set(id, { from: [from], height: 0 });
        from = lanes[i].get(id);
      }
      box.from.push(from);
    }
  }
  columns.forEach((column, i) => column.push(...lanes[i].values()));
  return left;
}

// place puts each item near those that lead to it, and returns the height of the whole.
function place(columns) {
  const heightOf = (column) => column.reduce((total, item) => total + item.height + gap, -gap);
  const height = Math.max(...columns.map(heightOf));
  const pull = (item) => item.from.reduce((total, from) => total + from.middle, 0) / (item.from.length || 1);
  columns.forEach((column, i) => {
    let y = (height - heightOf(column)) / 2 + 1;
    for (const item of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(item, { x: i * columnWidth + 1, y, middle: y + item.height / 2 });
      y += item.height + gap;
    }
  });
  return height + 2;
}

function drawEdge(from, to) {
  const x = from.x + stepWidth;
  const curve = `M${x} ${from.middle} C${x + 28} ${from.middle} ${to.x - 28} ${to.middle} ${to.x} ${to.middle}`;
  return svg('path.link', { d: to.step ? curve : `${curve} h${stepWidth}` });
}

const drawBox = ({ step, x, y }) => svg('a.step', { href: jobLink(step.id), 'data-role': step.state, 'data-key': step.id },
  svg('title', {}, step.name),
  svg('rect', { x, y, width: stepWidth, height: stepHeight, rx: 8 }),
  svg('text.name', { x: x + 12, y: y + 19 }, shorten(step.name, 19)),
  svg('text', { x: x + 12, y: y + 36 }, step.state, step.tasks.total > 1 && ` ${step.tasks.succeeded}/${step.tasks.total}`));

export function drawSteps(steps) {
  const all = columnsOf(steps);
  // A very long chain shows only the part around the first step that has not succeeded.
  const front = Math.max(all.findIndex((column) => column.some((step) => step.state !== 'succeeded')), 0);
  const shown = all.splice(all.length > mostColumns ? Math.max(front - 2, 0) : 0, mostColumns);
  const columns = shown.map((column) => {
    if (column.length > mostRows) column.sort((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state));
    return column.slice(0, mostRows).map((step) => ({ step, from: [], height: stepHeight }));
  });
  const [edgesLeft, height, items] = [connect(columns), place(columns), columns.flat()];
  const notes = shown.map((column, i) => column.length > mostRows
    && svg('text.note', { x: i * columnWidth + stepWidth / 2, y: height + 18 }, `and ${plural(column.length - mostRows, 'more step')}`)).filter(Boolean);
  return [
    h('div.steps', {}, svg('svg', { width: (shown.length - 1) * columnWidth + stepWidth + 2, height: height + (notes.length ? 26 : 0) },
      items.map((to) => to.from.map((from) => drawEdge(from, to))), items.filter((item) => item.step).map(drawBox), notes)),
    all.length > 0 && h('p.muted', {}, `Not drawn: ${plural(all.length, 'further stage')}.`),
    edgesLeft > 0 && h('p.muted', {}, `Not drawn: ${plural(edgesLeft, 'long arrow')}. Each step’s page lists what it awaits.`),
  ];
}

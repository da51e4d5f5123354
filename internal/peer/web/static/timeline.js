// Draws a job's attempts against time, and a workflow's steps by what they await.
import { h, svg } from './dom.js';
import { duration, jobLink, moment, plural, shorten } from './parts.js';

export function stateOf(attempt) {
  if (attempt.phase !== 'ended') return 'running';
  if (attempt.cause === 'job') return attempt.exit_code === 0 ? 'succeeded' : 'failed';
  return attempt.cause === 'site' ? 'failed' : 'cancelled';
}

export function drawAttempts(job, attempts, selected, select) {
  const first = Date.parse(job.submitted_at);
  const last = Math.max(first + 1, job.ended_at ? Date.parse(job.ended_at) : Date.now(), ...attempts.map((a) => Date.parse(a.ended_at ?? a.bound_at)));
  const percent = (time) => (100 * ((time ? Date.parse(time) : last) - first)) / (last - first);
  const span = (role, from, to, least = 0) => svg('rect', {
    'data-role': role, x: `${Math.min(percent(from), 100 - least)}%`, width: `${Math.max(percent(to) - percent(from), least)}%`, height: '100%', rx: 2,
  });
  const rows = attempts.map((a) => {
    const began = a.started_at ?? a.bound_at;
    const name = [job.spec.array && `task ${a.task}`, (a.number > 1 || !job.spec.array) && `attempt ${a.number}`].filter(Boolean).join(', ');
    return h('button.attempt', { 'data-key': `${a.task} ${a.number}`, 'aria-pressed': String(selected(a)), title: a.reason || a.phase, onclick: () => select(a) },
      h('span', {}, name), h('span.muted', {}, a.site),
      svg('svg', { role: 'img', 'aria-label': stateOf(a) }, span('staging', a.bound_at, began), span(stateOf(a), began, a.ended_at, 0.6)),
      h('span.muted', {}, duration(((a.ended_at ? Date.parse(a.ended_at) : last) - Date.parse(began)) / 1000)));
  });
  return [h('div.attempts', {}, rows), h('div.attempt.axis', {}, h('div', {}, h('span', {}, 'submitted'), h('span', {}, `+${duration((last - first) / 1000)}`)))];
}

export function drawEvents(events) {
  return h('ol.events', {}, events.map((event) => h('li', {},
    h('time.muted', { datetime: event.time, title: moment(event.time) }, new Date(event.time).toLocaleTimeString()),
    h('span', {}, h('b', {}, event.event), event.site && ` at ${event.site}`, event.attempt > 1 && `, attempt ${event.attempt}`, event.detail && h('span.muted', {}, ` ${event.detail}`)))));
}

const [stepWidth, stepHeight, columnWidth, rowHeight, mostRows, mostColumns] = [168, 46, 216, 58, 12, 200];
const urgency = ['failed', 'running', 'waiting', 'cancelled', 'succeeded'];

// drawSteps relies on each step coming after those that it awaits.
export function drawSteps(steps) {
  const [depths, columns, places] = [new Map(), [], new Map()];
  for (const step of steps) {
    const depth = (step.after ?? []).reduce((deepest, id) => Math.max(deepest, (depths.get(id) ?? -1) + 1), 0);
    depths.set(step.id, depth);
    (columns[depth] ??= []).push(step);
  }
  // A very long chain shows only the part around the first step that has not succeeded.
  const front = Math.max(columns.findIndex((column) => column.some((step) => step.state !== 'succeeded')), 0);
  const shown = columns.splice(columns.length > mostColumns ? Math.max(front - 2, 0) : 0, mostColumns);
  const rows = Math.max(...shown.map((column) => Math.min(column.length, mostRows + 1)));
  const notes = [];
  shown.forEach((column, i) => {
    if (column.length > mostRows) {
      column.sort((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state));
      notes.push(svg('text.note', { x: i * columnWidth + stepWidth / 2, y: mostRows * rowHeight + 16 }, `and ${plural(column.length - mostRows, 'more step')}`));
    }
    const top = (rows - Math.min(column.length, rows)) / 2;
    column.slice(0, mostRows).forEach((step, row) => places.set(step.id, { step, x: i * columnWidth + 1, y: (top + row) * rowHeight + 1 }));
  });
  const edges = [...places.values()].flatMap((to) => (to.step.after ?? []).map((id) => places.get(id)).filter(Boolean).map((from) => {
    const [x1, y1, x2, y2] = [from.x + stepWidth, from.y + stepHeight / 2, to.x, to.y + stepHeight / 2];
    return svg('path.link', { d: `M${x1} ${y1} C${x1 + 28} ${y1} ${x2 - 28} ${y2} ${x2} ${y2}` });
  }));
  const boxes = [...places.values()].map(({ step, x, y }) => svg('a.step', { href: jobLink(step.id), 'data-role': step.state, 'data-key': step.id },
    svg('title', {}, step.name),
    svg('rect', { x, y, width: stepWidth, height: stepHeight, rx: 8 }),
    svg('text.name', { x: x + 12, y: y + 19 }, shorten(step.name, 19)),
    svg('text', { x: x + 12, y: y + 36 }, step.state, step.tasks.total > 1 && ` ${step.tasks.succeeded}/${step.tasks.total}`)));
  return [
    h('div.steps', {}, svg('svg', { width: (shown.length - 1) * columnWidth + stepWidth + 2, height: (rows - 1) * rowHeight + stepHeight + 2 }, edges, boxes, notes)),
    columns.length > 0 && h('p.muted', {}, `${plural(columns.length, 'further stage')} are not drawn.`),
  ];
}

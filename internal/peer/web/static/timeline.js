// Draws a job's attempts against time, and a task's history.
import { h, patch, svg } from './dom.js';
import { card, duration, empty, legend, moment } from './parts.js';

const [tasksShown, rowsInSight] = [40, 10];

export const phaseName = (phase) => (phase === 'bound' ? 'sent' : phase);

export function stateOf(attempt) {
  if (attempt.phase !== 'ended') return 'running';
  if (attempt.cause === 'job') return attempt.exit_code === 0 ? 'succeeded' : 'failed';
  return attempt.cause === 'site' ? 'failed' : 'cancelled';
}

function drawAttempts(job, attempts, selected, select) {
  const first = Date.parse(job.submitted_at);
  const last = Math.max(first + 1, job.ended_at ? Date.parse(job.ended_at) : Date.now(), ...attempts.map((a) => Date.parse(a.ended_at ?? a.bound_at)));
  const percent = (time) => (100 * ((time ? Date.parse(time) : last) - first)) / (last - first);
  const span = (role, from, to, least = 0) => svg('rect', {
    'data-role': role, x: `${Math.min(percent(from), 100 - least)}%`, width: `${Math.max(percent(to) - percent(from), least)}%`, height: '100%', rx: 2,
  });
  const rows = attempts.map((a) => {
    const began = a.started_at ?? a.bound_at;
    const name = [job.spec.array && `task ${a.task}`, (a.number > 1 || !job.spec.array) && `attempt ${a.number}`].filter(Boolean).join(', ');
    return h('button.attempt', { 'data-key': `${a.task} ${a.number}`, 'aria-pressed': String(selected(a)), title: a.reason || phaseName(a.phase), onclick: () => select(a) },
      h('span', {}, name), h('span.muted', {}, a.site),
      svg('svg', { role: 'img', 'aria-label': stateOf(a) }, span('staging', a.bound_at, began), span(stateOf(a), began, a.ended_at, 0.6)),
      h('span.muted', {}, duration(a.run_seconds || ((a.ended_at ? Date.parse(a.ended_at) : last) - Date.parse(began)) / 1000)));
  });
  return [h('div.attempts', {}, rows), h('div.attempt.axis', {}, h('div', {}, h('span', {}, 'submitted'), h('span', {}, `+${duration((last - first) / 1000)}`)))];
}

export function drawEvents(events) {
  return h('ol.events', {}, events.map((event) => h('li', {},
    h('time.muted', { datetime: event.time, title: moment(event.time) }, new Date(event.time).toLocaleTimeString()),
    h('span', {}, h('b', {}, phaseName(event.event)), event.site && ` ${event.event === 'bound' ? 'to' : 'at'} ${event.site}`, event.attempt > 1 && `, attempt ${event.attempt}`, event.detail && h('span.muted', {}, ` ${event.detail}`)))));
}

// timelineView shows the attempts of some tasks at a time. Choose gets what was typed as a task's index.
export function timelineView({ change, choose }) {
  const [attempts, pager] = [h('div'), h('div.pager')];
  const goTo = h('input', { type: 'number', name: 'task', min: 0, placeholder: 'Go to task', 'aria-label': 'Go to task', onchange: () => choose(goTo.value) });
  const key = legend(...['staging', 'running', 'succeeded', 'failed'].map((role) => [role, role]), ['cancelled', 'stopped']);
  // The first task of each page that leads to this one.
  let trail = [];
  let inSight = [];
  const turn = (pages) => () => {
    trail = pages;
    change({});
  };
  return {
    element: card('Timeline', key, attempts, h('div.foot', {}, goTo, pager)),
    from: () => trail.at(-1),
    // reveal turns to a task, unless that is in sight. It needs the job only before the first update.
    reveal(task, job) {
      const seen = job ? job.attempts.slice(0, rowsInSight) : inSight;
      if (task !== undefined && seen.length >= rowsInSight && !seen.some((a) => a.task === task)) trail = [task];
      else if (task < trail.at(-1)) trail = [task];
    },
    update(job, current) {
      const ahead = job.attempts.filter((a) => a.task >= (trail.at(-1) ?? 0));
      const next = [...new Set(ahead.map((a) => a.task))][tasksShown] ?? job.next_task;
      const shown = ahead.filter((a) => next === undefined || a.task < next);
      const isCurrent = (a) => a.task === current?.task && a.number === current.number;
      const select = (a) => change({ task: job.spec.array && a.task, attempt: a.number });
      inSight = shown.slice(0, rowsInSight);
      patch(attempts, shown.length ? drawAttempts(job, shown, isCurrent, select) : empty('No task has started here yet.'));
      goTo.hidden = !job.spec.array;
      patch(pager, (trail.length > 0 || next !== undefined) && [
        h('button', { name: 'earlier', disabled: !trail.length, onclick: turn(trail.slice(0, -1)) }, 'Earlier tasks'),
        h('button', { name: 'later', disabled: next === undefined, onclick: turn([...trail, next]) }, 'Later tasks'),
      ]);
    },
  };
}

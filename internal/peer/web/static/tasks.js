// The table of an array's tasks. The peer filters, sorts and pages it, so the browser holds one page however many there are.
import { aside } from './aside.js';
import { h, patch } from './dom.js';
import { badge, bytes, card, count, duration, empty, states, table } from './parts.js';
import { causeOf, coresGauge, gauge } from './results.js';
import { phaseName } from './timeline.js';

const pageSize = 15;
const orders = { task: 'index', time: 'time', cpu: 'CPU time', memory: 'memory', disk: 'disk', exit_code: 'exit code', attempts: 'attempts' };

function noteOf({ state, attempt }) {
  if (state === 'failed' && attempt) return [causeOf(attempt), attempt.last_line].filter(Boolean).join(': ');
  return state === 'running' && attempt && attempt.phase !== 'running' ? phaseName(attempt.phase) : '';
}

// tasksView shows the tasks that view chooses. Change alters view, and choose gets the index of a task that was clicked.
export function tasksView({ view, change, choose, signal }) {
  const [filters, list, pager] = [h('div.filters'), h('div.tasks'), h('div.pager')];
  // The cursors of the pages before this one. After a reload only the first page is known.
  let trail = [];
  let last = {};
  const refine = (changes) => {
    trail = [];
    change({ ...changes, after: undefined });
  };
  const sortBy = (sort) => refine({ sort, descending: sort === (view.sort ?? 'task') ? !view.descending : sort !== 'task' });

  function heading(order, text) {
    const sorted = order === (view.sort ?? 'task');
    return h('button.sort', { name: `sort-${order}`, 'aria-pressed': String(sorted), onclick: () => sortBy(order) }, text, sorted && (view.descending ? ' ↓' : ' ↑'));
  }

  function drawRows(tasks) {
    const measured = (cell) => ({ attempt }) => attempt?.run_seconds > 0 && cell(attempt);
    const against = (limit, used, asked, format) => measured((a) => gauge(used(a), asked(a.asked), format, a.passed_limit === limit));
    return table(tasks.map((task) => ({ ...task, id: task.task })),
      [heading('task', 'Task'), '', ({ task }) => h('button.link', { name: 'open', 'aria-pressed': String(task === view.task), onclick: () => choose(task) }, task)],
      ['State', '', (task) => badge(task.state)],
      ['Site', 'wide site', ({ attempt }) => attempt && h('span', { title: attempt.node }, attempt.site)],
      [heading('attempts', 'Attempts'), 'number wider', ({ attempt }) => attempt?.number],
      [heading('exit_code', 'Exit'), 'number wide', ({ attempt }) => attempt?.exit_code],
      [heading('time', 'Time'), '', against('time', (a) => a.run_seconds, (asked) => asked.time_ns / 1e9, duration)],
      [heading('memory', 'Memory'), '', against('memory', (a) => a.peak_memory_bytes, (asked) => asked.memory_bytes, bytes)],
      [heading('cpu', 'CPU time'), 'number wider', measured((a) => duration(a.cpu_seconds))],
      [heading('disk', 'Disk'), 'number wider', measured((a) => bytes(a.peak_disk_bytes))],
      ['Note', 'grow wide muted', (task) => h('span', { title: noteOf(task) }, noteOf(task))]);
  }

  function draw() {
    const { page, error } = last;
    if (!page) return patch(list, error ? h('p.notice.problem', {}, error.message) : empty('Reading the tasks…'));
    const turn = (after, pages) => () => {
      trail = pages;
      change({ after });
    };
    patch(list, page.tasks.length ? drawRows(page.tasks) : empty('No task matches.'));
    return patch(pager, (view.after || page.next) && [
      h('button', { name: 'previous', disabled: !view.after, onclick: turn(trail.at(-1), trail.slice(0, -1)) }, view.after && !trail.length ? 'First' : 'Previous'),
      h('button', { name: 'next', disabled: !page.next || page.next === view.after, onclick: turn(page.next, [...trail, view.after]) }, 'Next'),
    ]);
  }

  const ask = aside(signal, (page, error) => {
    last = { page, error };
    list.ariaBusy = null;
    draw();
  });

  function drawFilters(job, sites) {
    const select = (name, label, options, onchange = ({ target }) => refine({ [name]: target.value })) => h('select', { name, 'aria-label': label, onchange },
      options.map(([value, text]) => h('option', { value, selected: value === (view[name] ?? '') }, text)));
    patch(filters,
      select('state', 'State', [['', 'any state'], ...states.map((state) => [state, `${state} (${count(job.tasks[state])})`])]),
      select('site', 'Site', [['', 'any site'], ...[...new Set([...sites, view.site])].filter(Boolean).map((site) => [site, site])]),
      select('sort', 'Order', Object.entries(orders).map(([order, text]) => [order, `by ${text}`]), ({ target }) => sortBy(target.value)),
      view.failure && h('button', { name: 'all-failures', onclick: () => refine({ failure: undefined }) }, 'One kind of failure ✕'));
    // A list that the user has touched no longer follows its options' attributes.
    for (const menu of filters.querySelectorAll('select')) {
      if (menu !== document.activeElement) menu.value = view[menu.name] || menu.options[0].value;
    }
  }

  let asked;
  return {
    element: card('Tasks', filters, list, pager),
    refine,
    stateOf: (index) => last.page?.tasks.find(({ task }) => task === index)?.state,
    update(job, sites) {
      const { state, site, failure, sort, descending, after } = view;
      const parameters = { state, site, failure, sort, descending, after, limit: pageSize };
      if (asked !== JSON.stringify(parameters)) list.ariaBusy = 'true';
      asked = JSON.stringify(parameters);
      drawFilters(job, sites);
      draw();
      ask(`jobs/${job.id}/tasks`, parameters, job.settled);
    },
  };
}

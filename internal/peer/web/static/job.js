import { get, post } from './api.js';
import { h, patch } from './dom.js';
import { outputView } from './output.js';
import { badge, bytes, card, count, duration, empty, jobLink, legend, moment, plural, progress, table } from './parts.js';
import { drawAttempts, drawEvents, drawSteps, stateOf } from './timeline.js';

const [tasksShown, rowsInSight] = [40, 10];
const shellWord = (word) => (/^[\p{L}\d\-_./:=@%+,{}]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function drawFacts(job) {
  const { spec, tasks } = job;
  const needs = [spec.nodes > 1 && `${spec.nodes} nodes of`, `${plural(spec.cores, 'core')},`, `${bytes(spec.memory_bytes)} of memory,`,
    spec.gpus > 0 && `${plural(spec.gpus, 'GPU')},`, `up to ${duration(spec.time_ns / 1e9)}`].filter(Boolean).join(' ');
  const counts = ['succeeded', 'failed', 'running', 'waiting', 'cancelled'].filter((state) => tasks[state]).map((state) => `${count(tasks[state])} ${state}`);
  const links = (ids) => ids?.length && ids.slice(0, 20).map((id) => [h('a', { href: jobLink(id) }, id), ' ']);
  const facts = [
    [job.is_workflow ? 'Steps' : 'Tasks', tasks.total > 1 && [counts.join(', '), progress(tasks)]],
    ['Command', spec.command?.length && h('code', {}, spec.command.map(shellWord).join(' '))],
    ['Needs', !job.is_workflow && needs],
    ['Requires', spec.require && h('code', {}, spec.require)],
    ['Only at', spec.sites?.join(', ')],
    ['Workflow', job.workflow && links([job.workflow])],
    ['After', links(spec.after)],
    ['Submitted', `${moment(job.submitted_at)} by ${job.owner}`],
    ['Ended', job.ended_at && `${moment(job.ended_at)}${job.exit_code === null ? '' : `, with exit code ${job.exit_code}`}`],
    ['Reason', job.reason],
    ['Outputs', job.unfetched && ['not fetched yet: ', h('code', {}, `forage fetch ${job.id}`)]],
  ];
  return h('dl', {}, facts.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]));
}

function drawWhy({ sites }) {
  const moods = { available: 'succeeded', starting: 'running', asked: 'waiting', queued: 'waiting', delayed: 'waiting', refused: 'failed', avoided: 'failed', unfit: 'failed' };
  // Sites that give the same answer share a row, and those that may yet run the job come first.
  const alike = [...Map.groupBy(sites ?? [], (verdict) => `${verdict.status} ${verdict.detail} ${verdict.fetch_bytes}`).values()];
  const rows = alike.map((group) => ({ ...group[0], names: group.map((verdict) => verdict.site) })).sort((a, b) => (b.status in moods) - (a.status in moods));
  return rows.length > 0 && card('Why it waits', null, table(rows,
    ['Site', 'names', ({ names }) => [h('b', {}, names.slice(0, 6).join(', ')), names.length > 6 && ` and ${count(names.length - 6)} more`]],
    ['Status', '', (verdict) => badge(moods[verdict.status] ?? 'cancelled', verdict.status)],
    ['Detail', 'prose', (verdict) => [verdict.detail, verdict.fetch_bytes > 0 && h('span.muted', {}, ` (lacks ${bytes(verdict.fetch_bytes)}, about ${duration(verdict.fetch_seconds ?? 0)})`)]]));
}

export function jobPage({ id, parameters, signal, refresh }) {
  const path = `jobs/${encodeURIComponent(id)}`;
  const index = (text) => (/^\d+$/.test(text) ? Number(text) : undefined);
  // With no attempt chosen, the output follows the task from one attempt to the next.
  const view = { task: index(parameters.task), attempt: undefined, stream: 1, trail: index(parameters.task) > rowsInSight ? [index(parameters.task)] : [], confirming: false, refusal: '' };
  const change = (changes) => {
    Object.assign(view, changes);
    history.replaceState(null, '', jobLink(id, { task: view.task }));
    refresh();
  };
  const act = (verb) => post(`${path}/${verb}`).then(() => '', (error) => error.message).then((refusal) => change({ refusal, confirming: false, attempt: undefined }));
  const output = outputView(signal);
  const [head, facts, why, timeline, outputHead, events] = [h('div.toolbar'), h('div.stack'), h('div.stack'), h('div.stack'), h('div.card-head'), h('div')];
  const task = h('div.split', { hidden: true }, h('section.card', {}, outputHead, output.element), card('History', null, events));
  const goTo = h('input', {
    type: 'number', name: 'task', min: 0, placeholder: 'Go to task', 'aria-label': 'Go to task',
    onchange: ({ target }) => {
      const wanted = index(target.value);
      change({ task: wanted, attempt: undefined, trail: wanted === undefined ? [] : [wanted] });
    },
  });
  const [attempts, pager] = [h('div'), h('div.pager')];
  const attemptsCard = card('Timeline', legend(['staging', 'staging'], ['running', 'running'], ['succeeded', 'succeeded'], ['failed', 'failed']), attempts, h('div.foot', {}, goTo, pager));
  attemptsCard.hidden = true;

  function drawHead(job) {
    const button = (name, text, onclick, kind = 'plain') => h(`button.${kind}`, { name, onclick, 'data-key': name }, text);
    const open = !job.ended_at;
    return [h('h1', {}, job.name || job.id, ' ', badge(job.state), ' ', h('code.muted', {}, job.id)),
      job.held && button('release', 'Release', () => act('release')),
      open && !view.confirming && button('cancel', 'Cancel job', () => change({ confirming: true })),
      open && view.confirming && [button('keep', 'Keep it', () => change({ confirming: false })), button('confirm', 'Yes, cancel it', () => act('cancel'), 'danger')],
      !open && job.state !== 'succeeded' && button('retry', job.tasks.succeeded ? 'Retry the rest' : 'Retry', () => act('retry'), 'primary')];
  }

  function drawTimeline(job, current) {
    const { trail } = view;
    const ahead = job.attempts.filter((a) => a.task >= (trail.at(-1) ?? 0));
    const next = [...new Set(ahead.map((a) => a.task))][tasksShown] ?? job.next_task;
    const shown = ahead.filter((a) => next === undefined || a.task < next);
    const isCurrent = (a) => a.task === current?.task && a.number === current.number;
    patch(attempts, shown.length ? drawAttempts(job, shown, isCurrent, (a) => change({ task: job.spec.array && a.task, attempt: a.number })) : empty('No task has started here yet.'));
    goTo.hidden = !job.spec.array;
    patch(pager, (trail.length > 0 || next !== undefined) && [
      h('button', { name: 'earlier', disabled: !trail.length, onclick: () => change({ trail: trail.slice(0, -1) }) }, 'Earlier tasks'),
      h('button', { name: 'later', disabled: next === undefined, onclick: () => change({ trail: [...trail, next] }) }, 'Later tasks'),
    ]);
  }

  // taskOf returns the job with the history of the one task whose output is shown.
  async function taskOf(job) {
    if (!job.spec.array) return job;
    const wanted = view.task ?? job.attempts[0]?.task ?? job.spec.array[0].first;
    return get(`${path}/details`, { task: wanted, brief: true }).catch((error) => {
      if (error.status === 404) change({ task: undefined, trail: [], refusal: error.message });
      throw error;
    });
  }

  // beginAt opens an array at its first failure, or else at a task that runs.
  function beginAt(job) {
    const telling = job.attempts.find((a) => a.final && stateOf(a) === 'failed') ?? job.attempts.find((a) => stateOf(a) === 'running');
    if (!telling) return;
    view.task = telling.task;
    if (job.attempts.indexOf(telling) >= rowsInSight) view.trail = [telling.task];
  }

  async function drawTasks(job) {
    if (job.spec.array && attemptsCard.hidden && view.task === undefined) beginAt(job);
    const one = await taskOf(job);
    const current = one.attempts.find((a) => a.number === view.attempt) ?? one.attempts.findLast((a) => a.final) ?? one.attempts.at(-1);
    const tab = (stream, name) => h('button', { name, 'aria-pressed': String(view.stream === stream), onclick: () => change({ stream }) }, name);
    drawTimeline(job, current);
    patch(outputHead, h('h2', {}, 'Output', current && h('span.muted', {}, `${job.spec.array ? ` of task ${current.task}` : ''} at ${current.site}`)),
      h('div.segments', {}, tab(1, 'stdout'), tab(2, 'stderr')));
    patch(events, drawEvents(one.events), current?.warnings?.map((text) => h('p.notice', {}, text)));
    output.show(path, { task: current?.task, attempt: current?.number, stream: view.stream });
  }

  return {
    element: h('div.page', {}, head, facts, why, timeline, attemptsCard, task),
    async update() {
      const job = await get(`${path}/details`, { from: view.trail.at(-1), brief: true });
      patch(head, drawHead(job));
      patch(facts, view.refusal && h('p.notice.problem', {}, view.refusal), h('section.card', {}, drawFacts(job)));
      patch(why, !job.ended_at && drawWhy(await get(`${path}/why`)));
      patch(timeline, job.steps?.length > 0 && card('Steps', null, drawSteps(job.steps)));
      if (job.is_workflow) return;
      await drawTasks(job);
      task.hidden = attemptsCard.hidden = false;
    },
  };
}

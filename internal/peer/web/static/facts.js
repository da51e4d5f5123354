// Draws what a job is, and why it waits.
import { h } from './dom.js';
import { badge, bytes, card, count, duration, jobLink, moment, plural, progress, table } from './parts.js';

const shellWord = (word) => (/^[\p{L}\d\-_./:=@%+,{}]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// logNames fills in what a worker would, with a star for what differs from task to task.
function logNames({ id, number, spec }) {
  const each = (single) => (spec.array ? '*' : single);
  const values = { job: id, 'job-number': number, 'task-number': each(number), task: each(0) };
  const fill = (name) => name.replace(/\{(job|job-number|task-number|task)\}/g, (_, key) => values[key]);
  return [...new Set([spec.stdout, spec.stderr])].filter(Boolean).map(fill).join(', ');
}

export function drawFacts(job) {
  const { spec, tasks } = job;
  const needs = [spec.nodes > 1 && `${spec.nodes} nodes of`, `${plural(spec.cores, 'core')},`, `${bytes(spec.memory_bytes)} of memory,`,
    spec.disk_bytes > 0 && `${bytes(spec.disk_bytes)} of disk,`, spec.gpus > 0 && `${plural(spec.gpus, 'GPU')},`,
    `up to ${duration(spec.time_ns / 1e9)}`].filter(Boolean).join(' ');
  const counts = ['succeeded', 'failed', 'running', 'waiting', 'cancelled'].filter((state) => tasks[state])
    .map((state) => h('span', { 'data-role': state === 'waiting' ? 'rest' : state }, `${count(tasks[state])} ${state}`));
  const links = (ids) => ids?.length && [ids.slice(0, 20).map((id) => [h('a', { href: jobLink(id) }, id), ' ']), ids.length > 20 && `and ${count(ids.length - 20)} more`];
  const facts = [
    [job.is_workflow ? 'Steps' : 'Tasks', tasks.total > 1 && [h('div.legend.counts', {}, counts), progress(tasks)]],
    ['Command', spec.command?.length && h('code', {}, spec.command.map(shellWord).join(' '))],
    ['Needs', !job.is_workflow && needs],
    ['Requires', spec.require && h('code', {}, spec.require)],
    ['Only at', spec.sites?.join(', ')],
    ['Log file', logNames(job) && h('code', {}, logNames(job))],
    ['Workflow', job.workflow && links([job.workflow])],
    ['After', links(spec.after)],
    ['After the end of', links(spec.after_any)],
    ['After failure of', links(spec.after_failure)],
    ['Submitted', `${moment(job.submitted_at)} by ${job.owner}`],
    ['Ended', job.ended_at && `${moment(job.ended_at)}${job.exit_code === null ? '' : `, with exit code ${job.exit_code}`}`],
    ['Reason', job.reason],
    ['Outputs', job.unfetched && ['not fetched yet: ', h('code', {}, `forage fetch ${job.number}`)]],
  ];
  return h('dl', {}, facts.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]));
}

function prospect({ place, estimated_start: start }) {
  return [
    place && (place.position === 1 ? 'It is first among its owner’s waiting jobs.'
      : `It is number ${count(place.position)} among its owner’s waiting jobs, behind ${plural(place.tasks_ahead, 'task')}.`),
    place?.others_tasks > 0 && `It takes turns with ${plural(place.others_tasks, 'task')} of other users.`,
    start && `Its next task may start at about ${moment(start)}.`,
  ].filter(Boolean).join(' ');
}

export function drawWhy(why) {
  const moods = { available: 'succeeded', starting: 'running', asked: 'waiting', queued: 'waiting', delayed: 'waiting', refused: 'failed', avoided: 'failed', unfit: 'failed' };
  // Sites that give the same answer share a row, and those that may yet run the job come first.
  const alike = [...Map.groupBy(why.sites ?? [], (verdict) => `${verdict.status} ${verdict.detail} ${verdict.fetch_bytes}`).values()];
  const rows = alike.map((group) => ({ ...group[0], names: group.map((verdict) => verdict.site) })).sort((a, b) => (b.status in moods) - (a.status in moods));
  const outlook = prospect(why);
  return (rows.length > 0 || outlook) && card('Why it waits', null, outlook && h('p.outlook', {}, outlook), rows.length > 0 && table(rows,
    ['Site', 'names', ({ names }) => [h('b', {}, names.slice(0, 6).join(', ')), names.length > 6 && ` and ${count(names.length - 6)} more`]],
    ['Status', '', (verdict) => badge(moods[verdict.status] ?? 'cancelled', verdict.status)],
    ['Detail', 'prose', (verdict) => [verdict.detail, verdict.fetch_bytes > 0 && h('span.muted', {}, ` (lacks ${bytes(verdict.fetch_bytes)}, about ${duration(verdict.fetch_seconds ?? 0)})`)]]));
}

// Draws how a job's tasks have failed, and what they have used beside what they asked for.
import { button } from './actions.js';
import { h } from './dom.js';
import { bar, bytes, card, count, duration, jobLink, plural, shorten, table } from './parts.js';

const mostRanges = 12;

export const causeOf = ({ exit_code: code, reason }) => reason || (code === null ? 'failed' : `exit code ${code}`);

// namesOf gives the first of a group's tasks, like "tasks 3, 7-9".
function namesOf(group) {
  const ranges = group.tasks.split(',');
  const more = ranges.length > mostRanges || group.unlisted > 0;
  return `${group.count === 1 ? 'task' : 'tasks'} ${ranges.slice(0, mostRanges).join(', ')}${more ? ' and more' : ''}`;
}

export function drawFailures(job, { groups, other_tasks: others }, { open, retry }) {
  if (!groups.length) return null;
  const drawGroup = (group) => h('li', { 'data-key': `${group.step} ${group.key}` },
    h('div', {},
      h('p', {}, h('b', {}, causeOf(group)), h('span.muted', {}, [
        group.step && `step ${shorten(group.step_name, 60)}`, group.count > 1 && `${count(group.count)} times`,
        (job.spec.array || group.count > 1 || group.first.task > 0) && namesOf(group)].filter(Boolean).map((text) => ` · ${text}`))),
      group.last_line && h('code.last-line', {}, group.last_line)),
    h('div.buttons', {}, group.step ? h('a', { href: jobLink(group.step, { failure: group.key, task: group.first.task || undefined }) }, 'Open the step') : [
      job.spec.array && button('show-group', 'Show', () => open(group)),
      button('retry-group', group.unlisted > 0 ? `Retry the first ${count(group.count - group.unlisted)}…` : 'Retry…', () => retry(group))]));
  return card('Failures', null, h('ul.failures', {}, groups.map(drawGroup)), others > 0 && h('p.muted', {}, `${plural(others, 'more task')} failed in other ways.`));
}

const cores = (n) => Number(n.toFixed(2)).toString();

// gauge turns amber where a task came close to what it asked for, and red where it was stopped for that.
export function gauge(used, asked, format, over) {
  const role = over ? 'failed' : format !== cores && used > 0.9 * asked ? 'waiting' : 'own';
  return h('div.gauge', { title: asked > 0 && `${format(used)} of ${format(asked)}` }, asked > 0 && bar(asked, [role, Math.min(used, asked)]), format(used));
}

export const coresGauge = (a) => a.run_seconds >= 0.5 && gauge(a.cpu_seconds / a.run_seconds, a.asked.cores, cores);

export function drawStats(job, stats) {
  const { asked, suggested } = stats;
  const rows = [
    { id: 'Memory', spread: stats.peak_memory_bytes, asked: asked.memory_bytes, suggested: suggested.memory_bytes, format: bytes, over: stats.over_memory },
    { id: 'Time', spread: stats.run_seconds, asked: asked.time_ns / 1e9, suggested: suggested.time_ns / 1e9, format: duration, over: stats.over_time },
    { id: 'Cores', spread: stats.cores, asked: asked.cores, suggested: suggested.cores, format: cores },
    { id: 'Disk', spread: stats.peak_disk_bytes, asked: asked.disk_bytes, suggested: suggested.disk_bytes, format: bytes, over: stats.over_disk },
  ].filter((row) => row.spread.count > 0);
  if (!rows.length) return null;
  const many = job.tasks.total > 1;
  const stopped = rows.filter((row) => row.over > 0).map((row) => `${plural(row.over, 'task')} ran out of ${row.id.toLowerCase()}, and would have used more. `);
  return card('Use beside request', many && h('span.muted', {}, `over ${plural(Math.max(...rows.map((row) => row.spread.count)), 'task')}`),
    h('div.use', {}, table(rows,
      ['', '', (row) => h('b', {}, row.id)],
      many && ['Least', 'number wide', (row) => row.format(row.spread.least)],
      many && ['Mean', 'number wide', (row) => row.format(row.spread.mean)],
      [many ? 'Most' : 'Used', '', (row) => gauge(row.spread.most, row.asked, row.format, row.over > 0)],
      ['Asked', 'number', (row) => (row.asked ? row.format(row.asked) : '–')],
      ['Suggested', 'number', (row) => (row.suggested ? row.format(row.suggested) : '–')])),
    stopped.length > 0 && h('p.muted', {}, stopped));
}

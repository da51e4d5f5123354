// One task of a job: its output, its history, what it used and its files.
import { button } from './actions.js';
import { download } from './api.js';
import { h, patch } from './dom.js';
import { filesView } from './files.js';
import { outputView } from './output.js';
import { bytes, card, duration } from './parts.js';
import { coresGauge, gauge } from './results.js';
import { drawEvents, stateOf } from './timeline.js';

function drawUse(a) {
  const of = (used, asked, format, limit) => [gauge(used, asked, format, a.passed_limit === limit), asked > 0 && h('span.muted', {}, ` of ${format(asked)}`)];
  const facts = [
    ['Node', a.node],
    ['Time', of(a.run_seconds, a.asked.time_ns / 1e9, duration, 'time')],
    ['Memory', of(a.peak_memory_bytes, a.asked.memory_bytes, bytes, 'memory')],
    ['Cores', coresGauge(a) && [coresGauge(a), h('span.muted', {}, ` of ${a.asked.cores}`)]],
    ['Disk', of(a.peak_disk_bytes, a.asked.disk_bytes, bytes, 'disk')],
  ];
  return h('dl.used', {}, facts.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]));
}

// streamOf opens a failed attempt on its standard error, if it wrote any.
const streamOf = (attempt) => (attempt && stateOf(attempt) === 'failed' && attempt.last_line ? 'stderr' : 'stdout');

export function taskView({ view, change, actions, signal }) {
  const [output, files] = [outputView(signal), filesView(signal, actions.report)];
  const [head, side] = [h('div.card-head'), h('div')];

  // Without its state from the table, a task that was cancelled cannot be told from one that waits to run again.
  function drawButtons(job, task, listed) {
    const last = job.attempts.at(-1);
    const state = last?.final ? stateOf(last) : listed ?? (last && stateOf(last) === 'running' ? 'running' : undefined);
    if (state === 'failed' || state === 'cancelled') return button('retry-task', 'Retry task', () => actions.retryTask(task));
    return (state === 'running' || state === 'waiting') && button('cancel-task', 'Cancel task', () => actions.cancel(task));
  }

  return {
    element: h('div.split.task', {}, h('div.stack', {}, h('section.card', {}, head, output.element), files.element), side),
    lost: output.interrupt,
    // update takes the job with the history of only this task. It returns the attempt that it shows.
    update(job, task, listedState) {
      const { attempts, spec } = job;
      // With no attempt chosen, the output follows the task from one attempt to the next.
      const current = attempts.find((a) => a.number === view.attempt) ?? attempts.findLast((a) => a.final) ?? attempts.at(-1);
      const [path, stream] = [`jobs/${job.id}`, view.stream ?? streamOf(current)];
      const which = { task: current?.task, attempt: current?.number, stream: stream === 'stderr' ? 2 : 1 };
      const name = `job-${job.number}${spec.array ? `-task-${task}` : ''}${attempts.length > 1 ? `-attempt-${current.number}` : ''}`;
      const tab = (text) => h('button', { name: text, 'aria-pressed': String(stream === text), onclick: () => change({ stream: text }) }, text);
      const save = () => download(`${path}/log`, { ...which, name: `${name}.${stream}.txt` }).catch(actions.report);
      patch(head, h('h2', {}, 'Output', h('span.muted', {}, spec.array && ` of task ${task}`, current && ` at ${current.site}`)),
        h('div.buttons', {}, h('div.segments', {}, tab('stdout'), tab('stderr')), current && button('save-log', 'Download', save)));
      patch(side, card('History', spec.array && drawButtons(job, task, listedState),
        spec.array && current?.run_seconds > 0 && drawUse(current), drawEvents(job.events), current?.warnings?.map((text) => h('p.notice', {}, text))));
      output.show(path, which);
      files.show(path, current, name);
      return current;
    },
  };
}

// The page of one job. All that the user has chosen on it is in its address, so that a reload or a link shows the same.
import { jobActions } from './actions.js';
import { get } from './api.js';
import { aside } from './aside.js';
import { h, patch } from './dom.js';
import { drawFacts, drawWhy } from './facts.js';
import { badge, card, jobLink } from './parts.js';
import { drawFailures, drawStats } from './results.js';
import { drawSteps } from './steps.js';
import { taskView } from './task.js';
import { tasksView } from './tasks.js';
import { timelineView } from './timeline.js';

const index = (text) => (/^\d{1,15}$/.test(text) ? Number(text) : undefined);

function viewOf({ task, attempt, stream, state, site, failure, sort, descending, after }) {
  return {
    task: index(task), attempt: index(attempt), stream: ['stdout', 'stderr'].includes(stream) ? stream : undefined,
    state, site, failure, sort, descending: descending === 'true', after,
  };
}

const drawTitle = (job) => h('h1', {}, job.name || `Job ${job.number}`, ' ', badge(job.state), ' ', job.held && [badge('waiting', 'held'), ' '],
  h('code.muted', {}, `${job.number} · ${job.id}`));

export function jobPage({ id: name, parameters, signal, refresh }) {
  const view = viewOf(parameters);
  // A name such as "last" gives way to the ID at the first answer, so that the page stays with the job that it has shown.
  let [id, job, stats, sites] = [name, undefined, undefined, undefined];
  let carriedOut = 0;
  const remember = () => signal.aborted || history.replaceState(null, '', jobLink(id, view));
  const actions = jobActions((succeeded) => {
    if (succeeded) [view.attempt, carriedOut] = [undefined, carriedOut + 1];
    remember();
    patch(refusal, actions.drawRefusal());
    refresh();
  });
  const change = (changes) => {
    Object.assign(view, changes);
    actions.dismiss();
    remember();
    refresh();
  };
  const choose = (wanted) => {
    timeline.reveal(wanted);
    change({ task: wanted, attempt: undefined });
    task.element.scrollIntoView({ block: 'nearest' });
  };
  const [head, refusal, facts, why, failures, use, steps] = [h('div.toolbar'), ...Array.from({ length: 6 }, () => h('div.stack'))];
  const [tasks, task] = [tasksView({ view, change, choose, signal }), taskView({ view, change, actions, signal })];
  const timeline = timelineView({ change, choose: (text) => choose(index(text)) });
  tasks.element.hidden = task.element.hidden = timeline.element.hidden = true;

  const failed = (error) => h('p.notice.problem', {}, error.message);
  const askFailures = aside(signal, (found, error) => patch(failures, error ? failed(error) : drawFailures(job, found, {
    open(group) {
      tasks.refine({ failure: group.key, state: undefined, site: undefined });
      choose(group.first.task);
    },
    retry: (group) => actions.repair({ tasks: group.tasks, asked: group.first.asked, suggested: stats?.suggested, passed: group.passed_limit }),
  })));
  const askStats = aside(signal, (found, error) => {
    stats = found;
    patch(use, error ? failed(error) : drawStats(job, found));
  });

  // tellingTask is the first task that has failed, or else one that runs. A search that takes too long must not cost the page.
  async function tellingTask() {
    const state = ['failed', 'running'].find((wanted) => job.tasks[wanted] > 0);
    const found = state && await get(`jobs/${id}/tasks`, { state, limit: 1 }, { signal }).catch(() => null);
    return found?.tasks[0]?.task ?? job.spec.array[0].first;
  }

  // chosenTask returns the job with the history of one task. An array opens at a telling one.
  async function chosenTask() {
    if (!job.spec.array) return [job];
    if (view.task === undefined) {
      const telling = await tellingTask();
      view.task ??= telling;
    }
    const wanted = view.task;
    try {
      return [await get(`jobs/${id}/details`, { task: wanted, brief: true }, { signal }), wanted];
    } catch (error) {
      if (error.status !== 404 || wanted === job.spec.array[0].first) throw error;
      view.task = job.spec.array[0].first;
      actions.report({ status: error.status, message: `This job has no task ${wanted}.` });
      return chosenTask();
    }
  }

  async function drawTasks() {
    askStats(`jobs/${id}/stats`, {}, job.settled);
    if (job.spec.array) {
      sites ??= (await get('sites', {}, { signal })).filter((site) => site.cores > 0 || !site.online).map((site) => site.name);
      tasks.update(job, sites);
      tasks.element.hidden = false; // The search for a telling task may have to wait for the statistics.
    }
    const [one, shown] = await chosenTask();
    if (timeline.element.hidden && shown !== undefined) timeline.reveal(shown, job);
    timeline.update(job, task.update(one, shown, tasks.stateOf(shown)));
    task.element.hidden = timeline.element.hidden = false;
  }

  const details = () => get(`jobs/${encodeURIComponent(id)}/details`, { from: timeline.from(), brief: true }, { signal });

  return {
    element: h('div.page', {}, head, refusal, facts, why, failures, steps, use, tasks.element, task.element, timeline.element, actions.dialog),
    lost: task.lost,
    async update() {
      const from = timeline.from();
      job = await details();
      // Nothing about a job changes after its end, except that cancelled tasks may still report.
      job.settled = job.ended_at && !job.tasks.cancelled && `${job.ended_at} ${carriedOut}`;
      if (id !== job.id) {
        id = job.id;
        remember();
      }
      actions.follow(job);
      patch(head, drawTitle(job), actions.drawButtons());
      patch(refusal, actions.drawRefusal());
      patch(facts, h('section.card', {}, drawFacts(job)));
      patch(steps, job.steps?.length > 0 && card('Steps', null, drawSteps(job.steps)));
      askFailures(`jobs/${id}/failures`, {}, job.settled);
      patch(why, !job.ended_at && drawWhy(await get(`jobs/${id}/why`, {}, { signal })));
      if (!job.is_workflow) await drawTasks();
      if (from !== timeline.from()) refresh();
    },
  };
}

// The list of jobs. Each page starts after a given job's ID, so it costs the same however many jobs there are.
import { get } from './api.js';
import { h, patch } from './dom.js';
import { ago, badge, count, duration, empty, jobLink, progress, progressLegend, query, states, table } from './parts.js';

const pageSize = 50;

function drawJobs(jobs, admin) {
  return table(jobs,
    ['No.', 'number wide muted', (job) => job.number],
    ['Job', 'grow', (job) => [h('a', { href: jobLink(job.id) }, job.name || job.id), job.is_workflow && h('span.muted', {}, ' workflow'),
      h('code.muted.narrow', {}, `${job.number} · ${job.id}`)]],
    ['ID', 'wide', (job) => h('code.muted', {}, job.id)],
    admin && ['Owner', 'wider', (job) => job.owner],
    ['State', '', (job) => badge(job.state)],
    ['Succeeded', '', ({ tasks }) => h('div.gauge', {}, progress(tasks), h('span.tally', {}, `${count(tasks.succeeded)} / ${count(tasks.total)}`,
      tasks.total > 1 && tasks.failed > 0 && h('span.failed', {}, ` ${count(tasks.failed)} failed`)))],
    ['Site', 'wide', (job) => job.site],
    ['Submitted', 'number wide', (job) => ago(job.submitted_at)],
    ['Took', 'number wider', (job) => job.ended_at && duration((new Date(job.ended_at) - new Date(job.submitted_at)) / 1000)]);
}

export function jobsPage({ parameters, signal, refresh }) {
  const filter = { search: parameters.search, state: parameters.state, owner: parameters.owner };
  // The pages that lead to this one, each as the ID of the job after which it starts.
  let trail = parameters.after ? parameters.after.split(',') : [];
  let version = 0;
  const go = (pages) => {
    [trail, version] = [pages, version + 1];
    history.replaceState(null, '', `#/jobs${query({ ...filter, after: trail.join(',') })}`);
    refresh();
  };
  const choose = (name) => (event) => {
    filter[name] = event.target.value.trim();
    go([]);
  };
  const field = (name, label) => h('input', { type: 'search', name, placeholder: label, 'aria-label': label, value: filter[name], oninput: choose(name) });
  const [owner, list, pager] = [field('owner', 'Owner'), h('div'), h('div.pager')];
  owner.hidden = true;
  return {
    element: h('div.page', {}, h('div.toolbar', {}, h('h1', {}, 'Jobs'), field('search', 'Name, number or ID'), owner,
      h('select', { name: 'state', 'aria-label': 'State', onchange: choose('state') }, h('option', { value: '' }, 'any state'),
        states.map((state) => h('option', { selected: state === filter.state }, state)))),
    h('section.card', {}, list, h('div.foot', {}, progressLegend(), pager))),
    async update({ admin }) {
      owner.hidden = !admin;
      const asked = version;
      const found = await get('jobs', { ...filter, before: trail.at(-1), limit: pageSize + 1 }, { signal });
      if (asked !== version) return;
      const jobs = found.slice(0, pageSize);
      const here = trail;
      patch(list, jobs.length ? drawJobs(jobs, admin) : empty(Object.values(filter).some(Boolean) ? 'No job matches.' : 'No jobs yet.'));
      patch(pager, (here.length > 0 || found.length > pageSize) && [
        h('span.muted', {}, `Page ${count(here.length + 1)}`),
        h('button', { name: 'newer', disabled: !here.length, onclick: () => go(here.slice(0, -1)) }, 'Newer'),
        h('button', { name: 'older', disabled: found.length <= pageSize, onclick: () => go([...here, jobs.at(-1).id]) }, 'Older'),
      ]);
    },
  };
}

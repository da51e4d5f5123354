import { get } from './api.js';
import { h, patch } from './dom.js';
import { busy, drawMap, flowOf } from './map.js';
import { ago, badge, bar, bytes, card, count, duration, empty, jobLink, legend, plural, progress, progressLegend, sum, table, tile, widthOf } from './parts.js';

function drawTiles(sites, status) {
  const self = sites.find((site) => site.self);
  const flows = (field) => [count(sum(status.flows, (flow) => flow[field])), plural(status.flows.filter((flow) => flow[field]).length, 'site')];
  const [[borrowed, lenders], [lent, homes]] = [flows('borrowed_tasks'), flows('lent_tasks')];
  return [
    tile('own', 'Cores busy here', `${count(busy(self))} of ${count(self.cores)}`, `${count(sum(sites, (site) => site.free_cores))} free in the federation`),
    tile('waiting', 'Tasks waiting', count(status.waiting_tasks), `${plural(status.open_jobs, 'job')} open`),
    tile('borrowed', 'Our tasks elsewhere', borrowed, `at ${lenders}`),
    tile('lent', 'Others’ tasks here', lent, `from ${homes}`),
  ];
}

function standing(site) {
  if (!site.online) return badge('cancelled', 'offline');
  if (site.not_member) return badge('failed', 'no longer a member');
  if (site.not_approved) return h('span', { title: site.not_approved }, badge('waiting', 'not approved'));
  if (site.avoided) return h('span', { title: site.avoided }, badge('failed', 'avoided'));
  if (site.cores === 0) return badge('cancelled', 'submits only');
  return site.lending ? badge('succeeded', 'lending') : badge('waiting', 'not lending');
}

function drawSites(sites, status) {
  const total = (site, field) => sum(site.kinds, (kind) => kind[field] * kind.nodes);
  const flow = (field) => (site) => (site.self ? '' : count(flowOf(status, site)[field]));
  return table(sites,
    ['Site', 'grow', (site) => [h('b', {}, site.name), site.self && h('span.muted', {}, ' this site')]],
    ['Status', '', standing],
    ['Cores busy', '', (site) => h('div.gauge', {}, bar(site.cores, ['own', busy(site)]), `${count(busy(site))} / ${count(site.cores)}`)],
    ['Backlog', 'number wide', (site) => count(site.backlog)],
    ['Ours there', 'number wide', flow('borrowed_tasks')],
    ['Theirs here', 'number wide', flow('lent_tasks')],
    ['Memory', 'number wider', (site) => bytes(total(site, 'memory_bytes'))],
    ['GPUs', 'number wider', (site) => count(total(site, 'gpus'))],
    ['Heard', 'number wider', (site) => !site.self && (site.age_seconds === null ? 'not yet' : `${duration(Math.round(site.age_seconds))} ago`)]);
}

function drawLatest(jobs) {
  if (!jobs.length) return empty('No jobs yet. Try ', h('code', {}, 'forage run -- hostname'));
  return [h('ul.latest', {}, jobs.map((job) => h('li', { 'data-key': job.id }, h('a', { href: jobLink(job.id) },
    h('b', {}, job.name || job.id), badge(job.state), progress(job.tasks), h('span.muted', {}, ago(job.submitted_at)))))), progressLegend()];
}

export function federationPage() {
  const [tiles, map, latest, list] = [h('div.tiles'), h('div'), h('div'), h('div')];
  let before;
  return {
    showsNews: true,
    element: h('div.page', {}, tiles,
      h('div.split', {},
        card('Sites and flows', legend(['own', 'cores busy'], ['borrowed', 'our tasks'], ['lent', 'their tasks'], ['asking', 'asking for slots']), map),
        card('Latest jobs', h('a', { href: '#/jobs' }, 'All jobs'), latest)),
      card('Sites', null, list)),
    async update(_, status) {
      const [sites, jobs] = await Promise.all([get('sites'), get('jobs', { limit: 7 })]);
      patch(tiles, drawTiles(sites, status));
      patch(map, drawMap(sites, status, before ?? status, widthOf(map)));
      patch(latest, drawLatest(jobs));
      patch(list, drawSites(sites, status));
      before = status;
    },
  };
}

// Draws this site among the others. The load of every site is known, but only the flows to and from this one.
import { svg } from './dom.js';
import { count, plural, shorten } from './parts.js';

const noFlow = { lent_tasks: 0, borrowed_tasks: 0, tickets_here: 0, tickets_there: 0, lent_ended: 0, borrowed_ended: 0 };

export const flowOf = (status, site) => status.flows.find((flow) => flow.id === site.id) ?? noFlow;
export const busy = (site) => (site.online ? site.cores - site.free_cores : 0);

// chosen keeps the sites that matter most to this one, in their order of name.
function chosen(others, status, room) {
  const weight = (site) => {
    const flow = flowOf(status, site);
    return [Math.sign(flow.lent_tasks + flow.borrowed_tasks), flow.lent_ended + flow.borrowed_ended > 0, site.online, site.cores];
  };
  const ranked = others.map((site) => [site, weight(site)]).sort(([, a], [, b]) => b.map((n, i) => n - a[i]).find(Boolean) ?? 0);
  const kept = new Set(ranked.slice(0, room).map(([site]) => site));
  return others.filter((site) => kept.has(site));
}

function drawSite({ site, x, y, r, above }) {
  const round = 2 * Math.PI * r;
  const note = !site.online ? 'offline' : site.backlog > 0 && !site.self ? `${plural(site.backlog, 'core')} wanted` : site.cores > 0 && !site.lending ? 'not lending' : '';
  const name = above ? -r - (note ? 27 : 12) : r + 21;
  return svg('g.site', { 'data-key': site.id, 'data-online': String(site.online), 'data-self': site.self, transform: `translate(${x} ${y})` },
    svg('title', {}, `${site.name}: ${busy(site)} of ${plural(site.cores, 'core')} busy`),
    svg('circle.track', { r }),
    svg('circle.load', { r, 'stroke-dasharray': `${site.cores ? (round * busy(site)) / site.cores : 0} ${round}`, transform: 'rotate(-90)' }),
    svg('text.figure', { y: 4 }, site.online && site.cores ? (site.cores > 999 ? `${Math.round((100 * busy(site)) / site.cores)}%` : `${busy(site)}/${site.cores}`) : '–'),
    svg('text.name', { y: name }, shorten(site.name, 16)),
    note && svg('text.note', { y: name + 15 }, note));
}

// drawFlow draws a curve that bends to its left, so that the two flows between a pair of sites do not overlap.
function drawFlow(from, to, role, tasks, tickets, justEnded) {
  if (!tasks && !tickets && !justEnded) return null;
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
  const at = (along, aside) => [from.x + dx * along + dy * aside, from.y + dy * along - dx * aside];
  const [start, end] = [from.r + 7, length - to.r - 7];
  const bend = Math.min(36, 14 + (end - start) / 6);
  const path = (last) => `M${at(start, 8)} Q${at((start + end) / 2, bend)} ${at(last, 8)}`;
  const key = `${role} ${from.site.id} ${to.site.id}`;
  if (!tasks && !justEnded) return svg('g.flow', { 'data-key': key, 'data-role': role }, svg('path.asking', { d: path(end) }));
  const [x, y] = at((start + end) / 2, (bend + 8) / 2);
  const width = 14 + 7 * count(tasks).length;
  return svg('g.flow.moving', { 'data-key': key, 'data-role': role },
    svg('title', {}, `${plural(tasks, 'task')} of ${from.site.name} at ${to.site.name}`),
    svg('path.stream', { d: path(end - 8), 'stroke-width': Math.min(2.5 + Math.log2(tasks + 1) / 2, 6) }),
    svg('path.head', { d: `M${at(end + 1, 6)} L${at(end - 12, 15)} L${at(end - 14, 3)}Z` }),
    tasks > 0 && [svg('rect', { x: x - width / 2, y: y - 10, width, height: 20, rx: 10 }), svg('text', { x, y: y + 4 }, count(tasks))]);
}

// drawMap also takes the previous status, so that it can show tasks that began and ended between the two.
export function drawMap(sites, status, before, width) {
  const narrow = width < 560;
  const others = chosen(sites.filter((site) => !site.self), status, narrow ? 6 : 12);
  const height = others.length > 2 || narrow ? 440 : 300;
  const largest = Math.max(1, ...sites.map((site) => site.cores));
  const place = (site, x, y) => ({ site, x, y, r: (narrow ? 22 : 24) + (narrow ? 5 : 11) * Math.sqrt(site.cores / largest), above: y < height / 2 - 20 });
  const self = place(sites.find((site) => site.self), width / 2, height / 2);
  // One or two other sites go along the longer side. More are placed so that none is straight below this site's name.
  const turn = others.length > 2 ? (others.length % 2 ? 0 : 0.5) / others.length - 0.25 : narrow ? -0.25 : 0;
  const placed = others.map((site, i) => {
    const angle = 2 * Math.PI * (i / others.length + turn);
    return place(site, self.x + Math.cos(angle) * Math.min(width / 2 - (narrow ? 36 : 80), 300), self.y + Math.sin(angle) * (height / 2 - 72));
  });
  const hidden = sites.length - 1 - others.length;
  return svg('svg.map', { viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'Map of the sites; the table of sites has the same figures' },
    svg('g', {}, placed.map(({ x, y }) => svg('line.link', { x1: self.x, y1: self.y, x2: x, y2: y }))),
    svg('g', {}, placed.map((other) => {
      const [flow, earlier] = [flowOf(status, other.site), flowOf(before, other.site)];
      return [
        drawFlow(self, other, 'borrowed', flow.borrowed_tasks, flow.tickets_there, flow.borrowed_ended > earlier.borrowed_ended),
        drawFlow(other, self, 'lent', flow.lent_tasks, flow.tickets_here, flow.lent_ended > earlier.lent_ended),
      ];
    })),
    svg('g', {}, [self, ...placed].map(drawSite)),
    hidden > 0 && svg('text.note', { x: width - 70, y: height - 6 }, `and ${plural(hidden, 'more site')}`),
    sites.length === 1 && svg('text.note', { x: self.x, y: height - 30 }, 'No other site yet. “forage invite” brings one.'));
}

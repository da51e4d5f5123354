import { get } from './api.js';
import { h, patch, svg } from './dom.js';
import { card, count, empty, hours, legend, sum, table, tile, widthOf } from './parts.js';

const hour = 3600e3;

// Each range goes back so many days, as `forage usage --since` does. Its steps are the peer's hours, or this browser's days or months.
const ranges = {
  day: { label: '24 hours', days: 1, start: (d, ahead) => new Date((Math.floor(d / hour) + ahead) * hour), format: { hour: 'numeric', minute: '2-digit' } },
  month: { label: '30 days', days: 30, start: (d, ahead) => new Date(d.getFullYear(), d.getMonth(), d.getDate() + ahead), format: { day: 'numeric', month: 'short' } },
  year: { label: '365 days', days: 365, start: (d, ahead) => new Date(d.getFullYear(), d.getMonth() + ahead), format: { month: 'short' } },
};
const groupings = { site: 'Site', organisation: 'Organisation', user: 'User' };

function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 4, 6, 8, 10].find((step) => step * unit >= n) * unit;
}

// drawChart puts what was lent above the line, and what was borrowed below.
function drawChart(starts, periods, format, width) {
  const steps = starts.map((start) => ({ start, lent: 0, borrowed: 0 }));
  for (const period of periods) {
    const step = steps.findLast(({ start }) => start <= new Date(period.start)) ?? steps[0];
    step.lent += period.lent_core_hours;
    step.borrowed += period.borrowed_core_hours;
  }
  const most = Math.max(...steps.map((step) => Math.max(step.lent, step.borrowed)));
  if (most === 0) return empty('Nothing was lent or borrowed in this time. A task counts when it ends.');
  const [top, left, middle, reach] = [roundUp(most), 62, 130, 118];
  const slot = (width - left) / steps.length;
  const every = Math.ceil(80 / slot);
  const label = (step) => step.start.toLocaleString(undefined, format);
  return svg('svg.chart', { viewBox: `0 0 ${width} 280`, role: 'img', 'aria-label': 'Core-hours lent and borrowed over time' },
    [1, 0.5, 0, -0.5, -1].map((share) => [
      svg(share ? 'line.link' : 'line.zero', { x1: left, x2: width, y1: middle - share * reach, y2: middle - share * reach }),
      svg('text.scale', { x: left - 8, y: middle - share * reach + 4 }, (Math.abs(share) * top).toLocaleString('en', { maximumSignificantDigits: 2, notation: 'compact' }))]),
    steps.map((step, i) => {
      const [up, down] = [step.lent, step.borrowed].map((n) => (n > 0 ? Math.max((reach * n) / top, 1) : 0));
      const column = { x: left + slot * (i + 0.15), width: slot * 0.7, rx: 2 };
      return svg('g', {}, svg('title', {}, `${label(step)}: ${hours(step.lent)} lent, ${hours(step.borrowed)} borrowed`),
        svg('rect', { ...column, 'data-role': 'lent', y: middle - up, height: up }),
        svg('rect', { ...column, 'data-role': 'borrowed', y: middle, height: down }),
        (steps.length - 1 - i) % every === 0 && svg('text.note', { x: Math.min(left + slot * (i + 0.5), width - 28), y: 272 }, label(step)));
    }));
}

export function usagePage({ parameters }) {
  const chosen = { range: Object.hasOwn(ranges, parameters.range) ? parameters.range : 'day', by: Object.hasOwn(groupings, parameters.by) ? parameters.by : 'site' };
  const choices = (name, labels) => h('div.segments', {}, Object.entries(labels).map(([value, label]) => h('a', {
    href: `#/usage?${new URLSearchParams({ ...chosen, [name]: value })}`, 'aria-current': String(chosen[name] === value),
  }, label.label ?? label)));
  const [tiles, chart, title, list] = [h('div.tiles'), h('div'), h('span'), h('div')];
  return {
    element: h('div.page', {}, h('div.toolbar', {}, h('h1', {}, 'Usage of the site'), choices('range', ranges)), tiles,
      card('Core-hours of the whole site', legend(['lent', 'lent'], ['borrowed', 'borrowed']), chart),
      card(title, choices('by', groupings), list)),
    async update({ admin }) {
      const [range, now, starts] = [ranges[chosen.range], Date.now(), []];
      const from = new Date(now - range.days * 24 * hour);
      while (range.start(from, starts.length) <= now) starts.push(range.start(from, starts.length));
      const since = Math.floor(from / 1000);
      // Only the admin sees other users' accounts.
      const onlyOwn = !admin && chosen.by !== 'site';
      const [periods, uses] = await Promise.all([get('history', { since }), get('usage', { since, by: chosen.by })]);
      const total = (role) => hours(sum(periods, (period) => period[`${role}_core_hours`]));
      patch(tiles, tile('lent', 'Lent', total('lent'), 'core-hours for others'), tile('borrowed', 'Borrowed', total('borrowed'), 'core-hours elsewhere'),
        tile('own', 'Own', total('own'), 'core-hours at home'), tile('staging', 'Tasks', count(sum(periods, (period) => period.tasks)), 'of all users, that have ended'));
      patch(chart, drawChart(starts, periods, range.format, widthOf(chart)));
      patch(title, onlyOwn ? 'Your part' : 'Accounts');
      patch(list, uses.length === 0 ? empty(onlyOwn ? 'None of your tasks has ended in this time. The figures above count all users.' : 'No task has ended in this time.') : table(uses,
        [groupings[chosen.by], 'grow', (use) => h('b', {}, use.name)],
        ['Tasks', 'number wide', (use) => count(use.tasks)],
        ['Lent', 'number', (use) => hours(use.lent_core_hours)],
        ['Borrowed', 'number', (use) => hours(use.borrowed_core_hours)],
        ['Own', 'number', (use) => hours(use.own_core_hours)],
        chosen.by === 'site' && ['Its balance', 'number wide', (use) => use.balance_core_hours !== null && hours(use.balance_core_hours)]));
    },
  };
}

// The lender's console: other sites' tasks here, the bans and the budgets.
import { button } from './actions.js';
import { get } from './api.js';
import { h, patch } from './dom.js';
import { orders } from './orders.js';
import { ago, badge, bar, bytes, card, count, duration, empty, hours, plural, shorten, sum, table, tile } from './parts.js';
import { allowed, needsRight } from './session.js';

const mostRows = 500;
const siteOf = (guest) => guest.owner.slice(guest.owner.lastIndexOf('@') + 1);

const kill = (guest) => ({
  title: `Kill task ${guest.id} of ${guest.owner}?`, verb: 'Kill it', route: 'guests/kill', parameters: { id: guest.id }, withReason: true,
  explanation: 'The task fails, and can never run here again.',
});
const ban = (guest) => ({
  title: `Ban ${guest.owner}?`, verb: 'Ban', route: 'bans', withReason: true,
  choice: { name: 'who', label: 'Who', options: [[guest.owner, guest.owner], [siteOf(guest), `all users of ${siteOf(guest)}`]] },
  explanation: 'Their tasks here are stopped at once, and further ones are refused until the ban is lifted.',
});
const unban = ({ who }) => ({ title: `Lift the ban of ${who}?`, verb: 'Lift it', route: 'bans/lift', parameters: { who }, explanation: 'Their tasks may run here again.' });
const drain = {
  title: 'Drain this site?', verb: 'Drain', route: 'drain', withReason: true,
  choice: { name: 'evict', label: 'Tasks that are running', options: [['false', 'may finish'], ['true', 'are sent home']] },
  explanation: 'No further task of another site starts until the site is resumed.',
};
const resume = { title: 'Resume lending?', verb: 'Resume', route: 'resume', explanation: 'This ends a drain. Any other reason not to lend still holds.' };

function drawGuests(guests, ask) {
  if (!guests.length) return empty('No other site has a task here.');
  return [table(guests.slice(0, mostRows),
    ['Owner', 'grow', (guest) => [h('b', {}, guest.owner), h('span.muted', { title: guest.command.join(' ') }, ` ${shorten(guest.name || guest.id, 30)}`)]],
    ['State', 'wide', (guest) => badge(guest.state === 'stopping' ? 'cancelled' : 'running', guest.state)],
    ['Node', 'wide', (guest) => [guest.node, guest.batch_job && h('span.muted', {}, ` job ${guest.batch_job}`)]],
    ['Since', 'number wide', (guest) => ago(guest.since)],
    ['Cores', 'number', (guest) => count(guest.cores)],
    ['GPUs', 'number wider', (guest) => count(guest.gpus)],
    ['CPU', 'number wider', (guest) => guest.use && duration(guest.use.cpu_seconds)],
    ['Peak memory', 'number wider', (guest) => guest.use && `${bytes(guest.use.peak_memory_bytes)} of ${bytes(guest.memory_bytes)}`],
    ask && ['Stop', 'number', (guest) => [button('kill', 'Kill', () => ask(kill(guest)), 'link'), ' · ', button('ban', 'Ban', () => ask(ban(guest)), 'link')]]),
  guests.length > mostRows && h('p.muted', {}, `These are the oldest ${mostRows}. `, h('code', {}, 'forage guests'), ' lists all.')];
}

const drawBans = (bans, ask) => (bans.length === 0 ? empty('Nobody is banned.') : table(bans.map((b) => ({ ...b, id: b.who })),
  ['Who', '', (b) => h('b', {}, b.who)],
  ['Reason', 'grow', (b) => b.reason],
  ['Since', 'number wide', (b) => ago(b.since)],
  ask && ['Lift', 'number', (b) => button('unban', 'Lift', () => ask(unban(b)), 'link')]));

const drawBudgets = (budgets) => (budgets.length === 0 ? empty('No [[limit]] in config.toml sets a budget.') : table(budgets,
  ['For', 'grow', (b) => h('b', {}, b.for)],
  ['Spent', '', (b) => h('div.gauge', {}, bar(b.hours, ['lent', Math.min(b.spent_hours, b.hours)]), `${hours(b.spent_hours)} of ${hours(b.hours)} ${b.unit}`)],
  ['Renews', 'number wide', (b) => b.renews.slice(0, 10)]));

export function guestsPage({ refresh }) {
  const [controls, tiles, list, banned, budgeted] = [h('div.buttons'), h('div.tiles'), h('div'), h('div'), h('div')];
  const { dialog, ask } = orders(refresh);
  return {
    element: h('div.page', {}, h('div.toolbar', {}, h('h1', {}, 'Guests'), controls), tiles,
      card('Other sites’ tasks here', null, list), card('Bans', null, banned), card('Budgets', null, budgeted), dialog),
    async update(peer) {
      const [guests, bans, budgets] = await Promise.all([get('guests'), get('bans'), get('budgets')]);
      const may = allowed('admin') && ask;
      patch(controls, may ? [peer.not_lending && button('resume', 'Resume', () => ask(resume)), button('drain', 'Drain…', () => ask(drain))]
        : needsRight('admin', 'To kill, ban or drain'));
      patch(tiles, tile('lent', 'Tasks', count(guests.length), `of ${plural(new Set(guests.map((guest) => guest.owner)).size, 'user')}`),
        tile('lent', 'Cores', count(sum(guests, (guest) => guest.cores)), `on ${plural(new Set(guests.map((guest) => guest.node)).size, 'node')}`),
        tile('lent', 'GPUs', count(sum(guests, (guest) => guest.gpus)), 'given to them'),
        tile('lent', 'Memory', bytes(sum(guests, (guest) => guest.memory_bytes)), 'given to them'));
      patch(list, drawGuests(guests, may));
      patch(banned, drawBans(bans, may));
      patch(budgeted, drawBudgets(budgets));
    },
  };
}

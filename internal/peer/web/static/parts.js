// The formats and small pieces that several pages use.
import { h, svg } from './dom.js';

export const states = ['waiting', 'running', 'succeeded', 'failed', 'cancelled'];

export const count = (n) => n.toLocaleString('en');
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
export const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join('')}…` : text);
export const hours = (n) => n.toLocaleString('en', { maximumFractionDigits: Math.abs(n) < 1 ? 3 : 1, signDisplay: 'negative' });
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  return `${Number((n / 1024 ** power).toFixed(1))}${'BKMGTP'[power]}`;
}

// duration writes seconds to their two largest units.
export function duration(seconds) {
  if (seconds < 10) return `${Number(Math.max(seconds, 0).toFixed(1))}s`;
  const s = Math.round(seconds);
  const units = [[Math.floor(s / 86400), 'd'], [Math.floor(s / 3600) % 24, 'h'], [Math.floor(s / 60) % 60, 'm'], [s % 60, 's']];
  const first = units.findIndex(([n]) => n > 0);
  return units.slice(first, first + 2).filter(([n]) => n > 0).map((unit) => unit.join('')).join(' ');
}

export const ago = (time) => h('time', { datetime: time, title: moment(time) }, `${duration(Math.round((Date.now() - new Date(time)) / 1000))} ago`);

export const badge = (state, text = state) => h('span.badge', { 'data-state': state }, text);

export const card = (title, aside, ...body) => h('section.card', {}, h('div.card-head', {}, h('h2', {}, title), aside), body);

export const tile = (role, label, value, note) => h('div.tile', { 'data-role': role }, h('span.label', {}, label), h('strong', {}, value), h('span.muted', {}, note));

export const empty = (...text) => h('p.empty', {}, text);

export const legend = (...entries) => h('div.legend', {}, entries.map(([role, text]) => h('span', { 'data-role': role }, text)));

// bar takes [role, amount] for each of its parts.
export function bar(total, ...parts) {
  let x = 0;
  return svg('svg.bar', { 'aria-hidden': 'true' }, parts.map(([role, amount]) => {
    const width = total > 0 ? (100 * amount) / total : 0;
    x += width;
    return svg('rect', { 'data-role': role, x: `${x - width}%`, width: `${width}%`, height: '100%' });
  }));
}

// The part of a progress bar that is left empty stands for the tasks that wait.
const progressParts = ['succeeded', 'failed', 'running', 'cancelled'];
export const progress = (tasks) => bar(tasks.total, ...progressParts.map((state) => [state, tasks[state]]));
export const progressLegend = () => legend(...[...progressParts, 'waiting'].map((state) => [state === 'waiting' ? 'rest' : state, state]));

// table takes [heading, classes, cell of a row] for each column.
export function table(rows, ...columns) {
  const shown = columns.filter(Boolean);
  return h('table', {},
    h('thead', {}, h('tr', {}, shown.map(([heading, classes]) => h('th', { scope: 'col', class: classes }, heading)))),
    h('tbody', {}, rows.map((row) => h('tr', { 'data-key': row.id }, shown.map(([, classes, cell]) => h('td', { class: classes }, cell(row)))))));
}

// widthOf also works for an element that was removed from the page while its data was being fetched.
export const widthOf = (element) => Math.max(element.clientWidth, 260);

// query leaves out what is not set.
export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0)).toString();
  return text && `?${text}`;
}

export const jobLink = (id, parameters = {}) => `#/jobs/${encodeURIComponent(id)}${query(parameters)}`;

// Signs in, chooses the page, and keeps it fresh. A page is a function that returns its element, and
// an update that asks the peer and draws the answers.
import { get, hasSession, signIn, signOut } from './api.js';
import { h, patch } from './dom.js';
import { federationPage } from './federation.js';
import { jobPage } from './job.js';
import { jobsPage } from './jobs.js';
import { usagePage } from './usage.js';

const $ = (selector) => document.querySelector(selector);
let leave = new AbortController();
let wake = () => {};

function showAccount(peer) {
  $('nav').hidden = $('.account').hidden = !peer;
  patch($('#site'), peer?.name);
  patch($('#user'), peer?.user);
  document.title = peer ? `${peer.name} · Forage` : 'Forage';
}

function showNotices(problems, notes = []) {
  patch($('#notices'), problems.map((text) => h('p.notice.problem', {}, text)), notes.filter(Boolean).map((text) => h('p.notice', {}, text)));
}

function showSignIn(reason) {
  leave.abort();
  showAccount(null);
  showNotices([]);
  $('main').replaceChildren(h('section.card.sign-in', {},
    h('h1', {}, 'Sign in from a terminal'),
    h('p', {}, reason, ' Run this on the site’s machine, and open the link that it prints:'),
    h('pre', {}, 'forage web'),
    h('p.muted', {}, 'From another machine, add ', h('code', {}, '--via HOST'), '.')));
}

// refresh updates the page. It then waits ten times as long as the peer took to answer, so as not to load a busy one.
async function refresh(page, signal) {
  while (!signal.aborted) {
    const began = performance.now();
    const woken = new Promise((resolve) => { wake = resolve; });
    try {
      const [peer, status] = await Promise.all([get('peer').catch(() => null), get('status')]);
      if (signal.aborted) return;
      if (peer) showAccount(peer);
      await page.update(peer ?? {}, status);
      if (signal.aborted) return;
      showNotices(status.problems, [peer?.not_lending && `Not lending: ${peer.not_lending}`, peer?.warning,
        ...(status.set_aside ?? []).map((m) => `The machine ${m.machine} is set aside: ${m.reason}`)]);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return showSignIn(error.message);
      if (error.status === undefined) throw error;
      showNotices([error.message]);
    }
    const rest = Math.min(Math.max(1000, 10 * (performance.now() - began)), 15000);
    await (document.hidden ? woken : Promise.race([woken, new Promise((resolve) => { setTimeout(resolve, rest); })]));
  }
}

async function route() {
  const [path, search] = location.hash.split('?');
  const [, section = '', id] = path.split('/');
  if (section === 'signin') {
    history.replaceState(null, '', '#/');
    try {
      await signIn(id);
    } catch (error) {
      if (!hasSession()) return showSignIn(error.message);
    }
    return route();
  }
  if (!hasSession()) return showSignIn('You are not signed in.');
  leave.abort();
  wake();
  leave = new AbortController();
  const pages = { jobs: id ? jobPage : jobsPage, usage: usagePage };
  const page = (Object.hasOwn(pages, section) ? pages[section] : federationPage)({
    id, parameters: Object.fromEntries(new URLSearchParams(search)), signal: leave.signal, refresh: () => wake(),
  });
  for (const link of $('nav').children) link.ariaCurrent = link.hash === `#/${section}` ? 'page' : null;
  $('main').replaceChildren(page.element);
  return refresh(page, leave.signal);
}

$('#sign-out').onclick = async () => {
  await signOut();
  showSignIn('You have signed out.');
};
addEventListener('hashchange', route);
addEventListener('resize', () => wake());
document.addEventListener('visibilitychange', () => wake());
route();

// Signs in, chooses the page, and keeps it fresh. A page is a function that returns its element, and
// an update that asks the peer and draws the answers.
import { endSession, get, signIn } from './api.js';
import { h, patch } from './dom.js';
import { federationPage } from './federation.js';
import { guestsPage } from './guests.js';
import { jobPage } from './job.js';
import { jobsPage } from './jobs.js';
import { membersPage } from './members.js';
import { moment } from './parts.js';
import { forgetSession, onOtherSession, session } from './session.js';
import { usagePage } from './usage.js';

const $ = (selector) => document.querySelector(selector);
let leave = new AbortController();
let wake = () => {};

function showAccount(peer) {
  $('nav').hidden = $('.account').hidden = !peer;
  $('nav [href="#/guests"]').hidden = !peer?.admin;
  patch($('#site'), peer?.name);
  patch($('#user'), peer?.user);
  document.title = peer ? `${peer.name} · Forage` : 'Forage';
}

function showNotices(problems, notes = []) {
  patch($('#notices'), problems.map((text) => h('p.notice.problem', {}, text)), notes.filter(Boolean).map((text) => h('p.notice', {}, text)));
}

// show ends whatever the last page was still doing. It returns the signal that will end the next one.
function show(draw) {
  leave.abort();
  wake();
  leave = new AbortController();
  showNotices([]);
  $('main').classList.remove('stale');
  $('main').replaceChildren(draw(leave.signal));
  return leave.signal;
}

function showAlone(title, ...body) {
  showAccount(null);
  return show(() => h('section.card.sign-in', {}, h('h1', {}, title), body));
}

function showSignIn(reason) {
  showAlone('Sign in from a terminal',
    h('p', {}, reason, ' Run this on the site’s machine, and open the link that it prints:'),
    h('pre', {}, 'forage web'),
    h('p.muted', {}, 'From another machine, add ', h('code', {}, '--via HOST'), '.'));
}

// signOut first takes the session from this browser, which needs no network.
async function signOut(old) {
  forgetSession();
  const left = showAlone('Signing out…');
  const failure = await endSession(old).then(() => null, (error) => error);
  if (left.aborted) return;
  if (!failure) return showSignIn('You have signed out.');
  showAlone('The peer has not ended your sign-in',
    h('p.notice.problem', {}, failure.message),
    h('p', {}, `This browser has forgotten the sign-in, but a copy of it would work until ${moment(old.expires_at)}.`),
    h('button.primary', { name: 'again', onclick: () => signOut(old) }, 'Try again'));
}

// refresh updates the page. It then waits ten times as long as the peer took to answer, so as not to load a busy one.
async function refresh(page, signal, note) {
  let drawnAt;
  while (!signal.aborted) {
    const began = performance.now();
    const woken = new Promise((resolve) => { wake = resolve; });
    let rest = 1000;
    try {
      const [peer, status] = await Promise.all([get('peer', {}, { signal }).catch(() => null), get('status', {}, { signal })]);
      if (signal.aborted) return;
      if (peer) showAccount(peer);
      await page.update(peer ?? {}, status);
      if (signal.aborted) return;
      showNotices(status.problems, [note, peer?.not_lending && `Not lending: ${peer.not_lending}`, peer?.warning,
        ...(peer?.admin && page.showsNews && status.news || []),
        ...(status.set_aside ?? []).map((m) => `The machine ${m.machine} is set aside: ${m.reason}`)]);
      $('main').classList.remove('stale');
      [drawnAt, rest] = [new Date(), Math.min(Math.max(rest, 10 * (performance.now() - began)), 15000)];
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return showSignIn(error.message);
      if (error.status === undefined) throw error;
      showNotices([[error.message, drawnAt && ` What you see is from ${drawnAt.toLocaleTimeString()}.`, !error.status && ' This page keeps trying.']]);
      $('main').classList.add('stale');
      $('.account').hidden = false;
      page.lost?.();
    }
    await (document.hidden ? woken : Promise.race([woken, new Promise((resolve) => { setTimeout(resolve, rest); })]));
  }
}

async function openLink(link) {
  history.replaceState(null, '', '#/');
  showAlone('Signing in…');
  try {
    await signIn(link);
  } catch (error) {
    return session() ? route(`${error.message} You are still signed in as before.`) : showSignIn(error.message);
  }
  return route();
}

function route(note) {
  const [path, search] = location.hash.split('?');
  const [, section = '', id] = path.split('/');
  if (section === 'signin') return openLink(id);
  if (!session()) return showSignIn('You are not signed in.');
  const pages = { jobs: id ? jobPage : jobsPage, usage: usagePage, members: membersPage, guests: guestsPage };
  let page;
  const left = show((signal) => {
    page = (Object.hasOwn(pages, section) ? pages[section] : federationPage)({
      id, parameters: Object.fromEntries(new URLSearchParams(search)), signal, refresh: () => wake(),
    });
    return page.element;
  });
  for (const link of $('nav').children) link.ariaCurrent = link.hash === `#/${section}` ? 'page' : null;
  return refresh(page, left, note);
}

$('#sign-out').onclick = () => signOut(session());
onOtherSession(() => {
  showAccount(null);
  route();
});
addEventListener('hashchange', () => route());
addEventListener('resize', () => wake());
document.addEventListener('visibilitychange', () => wake());
route();

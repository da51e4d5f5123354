// Calls the peer. The session's token is in localStorage, which pages at other ports of this host cannot read.
import { query } from './parts.js';

const tokenKey = 'forage-session';

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { method = 'GET', signal, token = localStorage.getItem(tokenKey) } = {}) {
  const response = await fetch(path, { method, signal, headers: { Authorization: `Bearer ${token}` } }).catch((error) => {
    throw signal?.aborted ? error : new Refusal(0, 'The peer does not answer. If it was restarted, run “forage web” for a new link.');
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: `The peer answered ${response.status}.` }));
  throw new Refusal(response.status, body.error);
}

export const get = async (path, parameters = {}) => (await request(`v1/${path}${query(parameters)}`)).json();
export const post = async (path) => (await request(`v1/${path}`, { method: 'POST' })).json();

export const hasSession = () => localStorage.getItem(tokenKey) !== null;

export async function signIn(link) {
  const { token } = await (await request('session', { method: 'POST', token: link })).json();
  localStorage.setItem(tokenKey, token);
}

export async function signOut() {
  await request('session', { method: 'DELETE' }).catch(() => {}); // a peer that has stopped has no sessions
  localStorage.removeItem(tokenKey);
}

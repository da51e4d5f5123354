// Calls the peer as the session's user. Every call has a time limit, since a peer that hangs does not close its connections.
import { query } from './parts.js';
import { forgetSession, newKey, proofOf, session, storeSession } from './session.js';

// A retry may wait 15 seconds for tasks that are still stopping.
export const patience = { usual: 10_000, action: 30_000, query: 120_000, listing: 600_000 };

// A Refusal with status 0 had no answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const silence = () => new Refusal(0, 'The peer does not answer.');

async function send(path, { method = 'GET', token, body, signal }) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method, signal, headers, body: body && JSON.stringify(body) }).catch(() => { throw silence(); });
  if (response.ok) return response;
  // An answer that is not the peer's own comes from a proxy in front of it.
  const refusal = await response.json().catch(() => null);
  throw refusal?.error ? new Refusal(response.status, refusal.error) : silence();
}

const read = (response) => response.json().catch(() => { throw silence(); });
const inTime = (limit = patience.usual) => AbortSignal.timeout(limit);

// sendAs gets a new token if the peer has restarted, by proving that this browser has the session's key.
async function sendAs(mine, path, options) {
  try {
    return await send(path, { ...options, token: mine?.token });
  } catch (error) {
    if (error.status !== 401 || !mine?.key) throw error;
  }
  const { challenge } = await read(await send('session/challenge', { signal: inTime() }));
  const { token } = await read(await send('session', { method: 'PUT', body: await proofOf(mine.key, challenge), signal: inTime() }));
  mine.token = token;
  return send(path, { ...options, token });
}

export const request = (path, options) => sendAs(session(), path, options);

export async function get(path, parameters = {}, { limit, signal } = {}) {
  return read(await request(`v1/${path}${query(parameters)}`, { signal: AbortSignal.any([inTime(limit), signal].filter(Boolean)) }));
}

export const post = async (path, body) => read(await request(`v1/${path}`, { method: 'POST', body, signal: inTime(patience.action) }));

// download leaves the file to the browser, which streams it to disk. Its URL works only once.
export async function download(path, parameters) {
  const { url } = await read(await request(`downloads/${path}${query(parameters)}`, { method: 'POST', signal: inTime() }));
  Object.assign(document.createElement('a'), { href: url, download: '' }).click();
}

// endSession succeeds also if the session had ended before.
export async function endSession(old) {
  await sendAs(old, 'session', { method: 'DELETE', signal: inTime() }).catch((error) => {
    if (error.status !== 401) throw error;
  });
}

// signIn also ends the session that this browser had before, which may be another user's.
export async function signIn(link) {
  const [old, key] = [session(), await newKey()];
  const welcome = await read(await send('session', { method: 'POST', token: link, body: { public_key: key?.public }, signal: inTime() }));
  forgetSession();
  if (old) await endSession(old).catch(() => {}); // No browser has its token any longer.
  storeSession({ id: welcome.token, key, ...welcome });
}

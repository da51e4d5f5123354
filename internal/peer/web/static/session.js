// Keeps the session in localStorage, which pages at other ports of this host cannot read.
import { h } from './dom.js';

const storageKey = 'forage-session';
const curve = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const base64 = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));

function stored() {
  try {
    return JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return null; // An earlier version stored only a token.
  }
}

// A tab keeps to one session until it is told of another, so that what it shows and what it does belong to one user.
let current = stored();

export const session = () => current;
export const allowed = (right) => Boolean(current?.allows.includes(right));

// needsRight names the command whose link has a right, beside those that this session has.
export const needsRight = (right, purpose) => h('p.muted.right', {}, `${purpose}, sign in with `,
  h('code', {}, `forage web --allow ${[...current?.allows ?? [], right].join(',')}`));

export function storeSession(fresh) {
  current = fresh;
  localStorage.setItem(storageKey, JSON.stringify(fresh));
}

export function forgetSession() {
  current = null;
  localStorage.removeItem(storageKey);
}

// onOtherSession reports that another tab has signed in or out. A tab in the back-and-forward cache misses those events.
export function onOtherSession(changed) {
  const check = () => {
    if (stored()?.id === current?.id) return;
    current = stored();
    changed();
  };
  addEventListener('storage', check);
  addEventListener('pageshow', check);
}

// newKey gives nothing over plain HTTP from another machine, where browsers offer no cryptography.
export async function newKey() {
  if (!crypto.subtle) return undefined;
  const pair = await crypto.subtle.generateKey(curve, true, ['sign']);
  return { public: base64(await crypto.subtle.exportKey('raw', pair.publicKey)), private: await crypto.subtle.exportKey('jwk', pair.privateKey) };
}

export async function proofOf(key, challenge) {
  const signer = await crypto.subtle.importKey('jwk', key.private, curve, false, ['sign']);
  return { public_key: key.public, signature: base64(await crypto.subtle.sign(curve, signer, new TextEncoder().encode(challenge))) };
}

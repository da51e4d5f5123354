// Asks for what takes longer the more tasks a job has, without holding up the rest of its page.
import { get, patience } from './api.js';
import { query } from './parts.js';

// aside returns a function that a page calls at each update. That asks at once if its parameters are new, and otherwise only
// after a rest of ten times the last answer's time. A settled job is not asked about twice. Draw gets an answer or an error.
export function aside(left, draw) {
  let last = {};
  return async (path, parameters, settled) => {
    const key = `${path}${query(parameters)} ${settled}`;
    if (last.key === key && performance.now() < last.due) return;
    last.stop?.abort();
    const [mine, began] = [{ key, due: Infinity, stop: new AbortController() }, performance.now()];
    last = mine;
    const signal = AbortSignal.any([left, mine.stop.signal]);
    const [answer, error] = await get(path, parameters, { limit: patience.long, signal }).then((a) => [a], (e) => [undefined, e]);
    if (signal.aborted) return;
    if (error) mine.due = 0;
    else if (!settled) mine.due = performance.now() + 10 * (performance.now() - began);
    // The page as a whole reports a peer that does not answer, and a sign-in that has ended.
    if (!error || (error.status !== 0 && error.status !== 401)) draw(answer, error);
  };
}

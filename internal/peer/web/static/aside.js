// Asks for what takes longer the more tasks a job has, without holding up the rest of its page.
import { get, patience } from './api.js';
import { query } from './parts.js';

// aside returns a function that a page calls at each update. That asks if its parameters are new, and otherwise only after a
// rest of ten times the last answer's time. A settled job is not asked about twice. Draw gets an answer or an error.
export function aside(signal, draw) {
  let wanted;
  let answered = {};
  let busy = false;

  // The peer finishes a query even if its request is given up, so a new one waits for the last.
  async function ask() {
    if (busy || (answered.key === wanted.key && performance.now() < answered.due)) return;
    const [{ key, path, parameters, settled }, began] = [wanted, performance.now()];
    busy = true;
    const [answer, error] = await get(path, parameters, { limit: patience.query, signal }).then((a) => [a], (e) => [undefined, e]);
    busy = false;
    if (signal.aborted) return;
    answered = { key, due: error ? 0 : settled ? Infinity : performance.now() + 10 * (performance.now() - began) };
    if (wanted.key !== key) {
      answered = {};
      ask();
    } else if (!error || (error.status !== 0 && error.status !== 401)) draw(answer, error); // The whole page reports those two.
  }

  return (path, parameters, settled) => {
    wanted = { key: `${path}${query(parameters)} ${settled}`, path, parameters, settled };
    ask();
  };
}

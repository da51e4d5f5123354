// Shows an attempt's standard output or standard error as it grows, and keeps only its last part.
import { request } from './api.js';
import { h, printable } from './dom.js';
import { query } from './parts.js';

const mostCharacters = 200_000;

// readable drops colours, and keeps the last state of a line that a progress bar has rewritten.
function readable(text) {
  const lines = text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, '').split('\n');
  return printable(lines.map((line) => line.split('\r').findLast(Boolean) ?? '').join('\n'));
}

export function outputView(left) {
  const element = h('pre.output', { tabindex: 0, 'aria-label': 'Output' });
  const text = element.appendChild(new Text());
  let log = {};
  let pressed = false;

  // draw changes only the text that differs. While the user selects, it only adds to the end, and does not scroll.
  function draw() {
    log.due = false;
    const wanted = (log.cut ? '… “Download” gives all of it\n' : '') + readable(log.text) + (log.error ? `\n${log.error}` : '');
    const selecting = pressed || (!getSelection().isCollapsed && getSelection().containsNode(text, true));
    log.behind = selecting && !wanted.startsWith(text.data);
    if (log.behind) return;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 30;
    if (wanted.startsWith(text.data)) text.appendData(wanted.slice(text.length));
    else text.data = wanted;
    if (atEnd && !selecting) element.scrollTop = element.scrollHeight;
  }

  async function read(mine, path, parameters) {
    mine.stop = new AbortController();
    const signal = AbortSignal.any([left, mine.stop.signal]);
    try {
      const reader = (await request(`v1/${path}/log${query({ ...parameters, follow: true, offset: mine.offset })}`, { signal })).body.getReader();
      mine.error = '';
      draw();
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
        mine.offset += chunk.value.length;
        mine.text += mine.decoder.decode(chunk.value, { stream: true });
        if (mine.text.length > mostCharacters) [mine.text, mine.cut] = [mine.text.slice(-mostCharacters), true];
        if (!mine.due) requestAnimationFrame(draw);
        mine.due = true;
      }
    } catch (error) {
      mine.stop = null; // the next refresh goes on from the offset
      if (error.status) mine.error = error.message;
    }
    draw();
  }

  // A browser has few connections for each host, so a hidden tab gives its own back.
  document.addEventListener('visibilitychange', () => document.hidden && log.stop?.abort(), { signal: left });
  element.onpointerdown = () => { pressed = true; };
  for (const event of ['pointerup', 'pointercancel']) document.addEventListener(event, () => { pressed = false; }, { signal: left });

  return {
    element,
    // interrupt gives up a connection that may be dead. The next show goes on from where it was.
    interrupt: () => log.stop?.abort(),
    show(path, parameters) {
      const key = query(parameters);
      if (log.key !== key) {
        log.stop?.abort();
        log = { key, text: '', offset: 0, decoder: new TextDecoder() };
        text.data = '';
      }
      if (log.behind) draw();
      if (!log.stop && parameters.attempt && !document.hidden) read(log, path, parameters);
    },
  };
}

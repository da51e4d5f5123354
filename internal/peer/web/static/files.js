// An attempt's output files. They are listed only when the user asks, since the peer may have to fetch and read them all.
import { button } from './actions.js';
import { download, get, patience } from './api.js';
import { h, patch } from './dom.js';
import { bytes, card, count, empty, table } from './parts.js';
import { allowed, needsRight } from './session.js';

// Report gets the error of a download that could not begin.
export function filesView(signal, report) {
  const element = h('div.stack');
  let shown = {};

  async function list() {
    const mine = Object.assign(shown, { reading: true, error: undefined });
    draw();
    try {
      mine.listing = await get(`${mine.path}/outputs/files`, mine.which, { limit: patience.listing, signal });
    } catch (error) {
      mine.error = `The files could not be listed. ${error.message}`;
    }
    mine.reading = false;
    draw();
  }

  function drawListing({ files, more }, save) {
    if (!files.length) return empty('The outputs have only folders and links.');
    const fetchOne = (file) => () => save('file', { number: file.number, name: file.path.split('/').at(-1) });
    return [h('div.files', {}, table(files.map((file) => ({ ...file, id: file.number })),
      ['File', 'prose', (file) => button('file', file.path, fetchOne(file), 'link')], ['Size', 'number', (file) => bytes(file.size_bytes)])),
    more && h('p.muted', {}, `These are the first ${count(files.length)} files. The archive has them all.`)];
  }

  function draw() {
    const { attempt, path, which, name, listing, reading, error } = shown;
    if (!attempt) return patch(element);
    const save = (route, parameters) => download(`${path}/outputs/${route}`, { ...which, ...parameters }).catch(report);
    const size = attempt.output_bytes > 0 && h('span.muted', {}, ` about ${bytes(attempt.output_bytes)}`, attempt.left && `, kept at ${attempt.site}`);
    if (!allowed('downloads')) return patch(element, card(['Files', size], null, needsRight('downloads', 'To download them')));
    return patch(element, card(['Files', size],
      h('div.buttons', {}, !listing && !reading && button('list-files', 'List files', list), button('zip', 'Download all', () => save('zip', { name: `${name}.zip` }))),
      reading && empty('Reading the files…'), error && h('p.notice.problem', {}, error), listing && drawListing(listing, save)));
  }

  return {
    element,
    // show takes the name that an archive is to have.
    show(path, attempt, name) {
      const key = attempt?.outputs && `${attempt.task} ${attempt.number}`;
      if (shown.key !== key) shown = key ? { key, path, attempt, name, which: { task: attempt.task, attempt: attempt.number } } : {};
      draw();
    },
  };
}

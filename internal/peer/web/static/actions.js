// What a user can do to a job: its buttons, the dialogs that ask first, and what went wrong.
import { post } from './api.js';
import { h, patch } from './dom.js';
import { bytes, duration, plural, query, shorten } from './parts.js';
import { allowed, needsRight } from './session.js';

// button ignores the second click of a double click, which may land on a button that the first has put there.
export const button = (name, text, act, kind = 'plain') => h(`button.${kind}`, {
  type: 'button', name, 'data-key': name, onclick: (event) => event.detail < 2 && act(),
}, text);

const needs = [
  ['cores', 'Cores', 'cores', String],
  ['memory', 'Memory', 'memory_bytes', bytes],
  ['disk', 'Disk', 'disk_bytes', bytes],
  ['time', 'Time limit', 'time_ns', (ns) => duration(ns / 1e9).replace(' ', '')],
];

const titleOf = (job) => `job ${job.number}${job.name ? `, “${shorten(job.name, 60)}”` : ''}`;
const explain = (error) => (error.status === 0 ? 'Your last request got no answer, so it may not have been carried out.' : error.message);
const standingOf = (job) => JSON.stringify([job.state, job.held, job.tasks.failed, job.tasks.cancelled]);

// jobActions calls done after each request, with whether it was carried out.
export function jobActions(done) {
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title' });
  let job;
  let refusal;

  const send = (route, body) => post(`jobs/${encodeURIComponent(job.id)}/${route}`, body);
  const settle = (error) => {
    refusal = error && { text: explain(error), standing: standingOf(job) };
    done(!error);
  };
  const act = (route, body) => send(route, body).then(() => settle(), settle);

  function ask(title, ...body) {
    dialog.replaceChildren(h('h2', { id: 'dialog-title' }, title), ...body);
    dialog.showModal();
  }

  function cancel(task) {
    const confirm = () => {
      dialog.close();
      act(task === undefined ? 'cancel' : `tasks/cancel${query({ tasks: task })}`);
    };
    ask(`Cancel ${task === undefined ? '' : `task ${task} of `}${titleOf(job)}?`,
      h('p', {}, 'What is running is stopped, and the files that it has written come back.'),
      h('div.buttons', {}, button('keep', 'Keep it', () => dialog.close()), button('confirm', 'Yes, cancel it', confirm, 'danger')));
  }

  // repair asks which tasks are to run again, and with what. The failures that it starts from may have passed a limit.
  function repair({ tasks = '', asked = job.spec, suggested = {}, passed } = {}) {
    const field = (name, label, attributes) => h('label', {}, label, h('input', { name, autocomplete: 'off', spellcheck: 'false', ...attributes }));
    const [problem, submit] = [h('div', { role: 'alert' }), h('button.primary', { name: 'send' }, 'Retry')];
    submit.onclick = (event) => event.detail < 2;
    const onsubmit = async (event) => {
      event.preventDefault();
      submit.disabled = true;
      patch(problem);
      try {
        await send('repair', Object.fromEntries(new FormData(event.target)));
        dialog.close();
        settle();
      } catch (error) {
        patch(problem, h('p.notice.problem', {}, explain(error)));
      }
      submit.disabled = false;
    };
    ask(`Retry ${titleOf(job)}`, h('form', { onsubmit, oninput: () => patch(problem) },
      job.spec.array && field('tasks', 'Tasks, like 3,7-9', { value: tasks, placeholder: 'all that failed or were cancelled' }),
      h('div.fields', {}, needs.map(([name, label, key, format]) => field(name, label, {
        disabled: !allowed('resize'), maxlength: 40, placeholder: asked[key] ? format(asked[key]) : 'not set',
        value: allowed('resize') && name === passed && format(Math.max(suggested[key] ?? 0, 2 * (asked[key] ?? 0))),
      }))),
      allowed('resize') ? h('p.muted', {}, 'An empty field stays as it was.') : needsRight('resize', 'To retry with other needs'),
      problem, h('div.buttons', {}, button('close', 'Close', () => dialog.close()), submit)));
  }

  return {
    dialog,
    cancel,
    repair,
    retryTask: (task) => act('repair', { tasks: String(task) }),
    report: settle,
    dismiss() { refusal = undefined; },
    // follow drops a refusal once the job has moved on, since it may no longer be true.
    follow(latest) {
      job = latest;
      if (refusal?.standing !== standingOf(job)) refusal = undefined;
    },
    drawRefusal: () => refusal && h('p.notice.problem', { role: 'alert' }, refusal.text),
    drawButtons() {
      const [open, { failed, cancelled, succeeded, waiting }] = [!job.ended_at, job.tasks];
      const retriable = open ? failed + cancelled > 0 : job.state !== 'succeeded';
      const label = open ? `Retry ${job.is_workflow ? 'what failed' : plural(failed + cancelled, 'task')}` : succeeded ? 'Retry the rest' : 'Retry';
      return h('div.buttons', {},
        retriable && !job.is_workflow && button('repair', 'Retry with…', () => repair()),
        retriable && button('retry', label, () => act('retry'), 'primary'),
        open && job.held && button('release', 'Release', () => act('release')),
        open && !job.held && waiting > 0 && button('hold', 'Hold', () => act('hold')),
        open && button('cancel', 'Cancel job', () => cancel()));
    },
  };
}

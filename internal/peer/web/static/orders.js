// What an admin can order from a page. Each order is confirmed in a dialog, which also asks for the reason that the owners are told.
import { button } from './actions.js';
import { post } from './api.js';
import { h, patch } from './dom.js';
import { query } from './parts.js';

export function orders(done) {
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title' });

  // ask sends nothing until the admin confirms. A refusal is shown in the dialog, which then stays open.
  function ask({ title, explanation, verb, route, parameters, withReason, choice }) {
    const [problem, submit] = [h('div', { role: 'alert' }), h('button.danger', { name: 'confirm' }, verb)];
    submit.onclick = (event) => event.detail < 2;
    const onsubmit = async (event) => {
      event.preventDefault();
      submit.disabled = true;
      try {
        await post(`${route}${query({ ...parameters, ...Object.fromEntries(new FormData(event.target)) })}`);
        dialog.close();
        done();
      } catch (error) {
        patch(problem, h('p.notice.problem', {}, error.message));
      }
      submit.disabled = false;
    };
    dialog.replaceChildren(h('h2', { id: 'dialog-title' }, title), h('form', { onsubmit },
      choice && h('label', {}, choice.label, h('select', { name: choice.name }, choice.options.map(([value, text]) => h('option', { value }, text)))),
      withReason && h('label', {}, 'Reason, which the owners are told', h('input', { name: 'reason', maxlength: 300, autocomplete: 'off' })),
      h('p.muted', {}, explanation), problem,
      h('div.buttons', {}, button('close', 'Close', () => dialog.close()), submit)));
    dialog.showModal();
  }

  return { dialog, ask };
}

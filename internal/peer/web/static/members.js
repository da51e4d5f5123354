// The members, with who invited each, and whether this site's jobs may go there.
import { button } from './actions.js';
import { get } from './api.js';
import { h, patch } from './dom.js';
import { orders } from './orders.js';
import { ago, badge, card, table } from './parts.js';
import { allowed, needsRight } from './session.js';

const approve = (member) => ({
  title: `Approve ${member.name}?`, verb: 'Approve', route: 'members/approve', parameters: { site: member.id },
  explanation: `Users’ jobs and files may then go there. Check its ID with its admin:\n${member.id}`,
});

export function membersPage({ refresh }) {
  const [hint, list] = [h('div'), h('div')];
  const { dialog, ask } = orders(refresh);
  return {
    showsNews: true,
    element: h('div.page', {}, card('Members', hint, list), dialog),
    async update({ admin }) {
      const members = await get('members');
      const anyWaits = admin && members.some((member) => !member.approved);
      patch(hint, anyWaits && !allowed('admin') && needsRight('admin', 'To approve one'));
      patch(list, table(members,
        ['Site', 'grow', (m) => [h('b', {}, m.name), m.self && h('span.muted', {}, ' this site')]],
        ['Role', 'wide', (m) => `${m.role}${m.in_quorum ? ', in the quorum' : ''}`],
        ['Invited by', '', (m) => m.invited_by],
        ['Joined', 'number wide', (m) => ago(m.joined_at)],
        ['Version', 'number wider', (m) => m.version],
        ['Our jobs', 'number', (m) => {
          if (m.approved) return !m.self && badge('succeeded', 'approved');
          return admin && allowed('admin') ? button('approve', 'Approve…', () => ask(approve(m)), 'link')
            : h('span', { title: m.not_approved }, badge('waiting', 'not approved'));
        }]));
    },
  };
}

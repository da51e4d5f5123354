package runas

import "testing"

func TestPlacement(t *testing.T) {
	personal, shared := Accounts{Peer: "peer", Guest: "guest"}, Accounts{Peer: "peer", Guest: "guest", Shared: true}
	root := Runner{User: "root", Root: true}
	for name, c := range map[string]struct{ got, want Placement }{
		"its owner's worker":         {shared.Place(Runner{User: "ann"}, "ann", true, 2), Placement{}},
		"root's worker":              {personal.Place(root, "ann", true, 1), Placement{Account: "ann"}},
		"another user's worker":      {personal.Place(Runner{User: "peer"}, "ann", true, 1), Placement{Confined: true}},
		"a guest of the peer's name": {personal.Place(Runner{User: "peer"}, "peer", false, 2), Placement{Confined: true}},
		"a guest called root":        {shared.Place(root, "root", false, 2), Placement{Account: "guest", Confined: true}},
		"a guest on one node":        {shared.Place(Runner{User: "guest"}, "ann", false, 1), Placement{Confined: true, Apart: true}},
		"a guest on two":             {shared.Place(Runner{User: "guest"}, "ann", false, 2), Placement{Apart: true}},
		"a guest account that is the peer's": {
			Accounts{Peer: "peer", Guest: "peer", Shared: true}.Place(Runner{User: "peer"}, "ann", false, 2), Placement{Confined: true},
		},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, c.got, c.want)
		}
	}
}

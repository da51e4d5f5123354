package jobfile

import "forage/internal/client/jobfile/draft"

// checkPausing makes sure that a step which pauses sees its folder as it is when it runs, with all that other steps have
// delivered there. Call it once the step has its reasons to stay at home.
func (b *Builder) checkPausing(j *draft.Job, reasons []draft.HomeReason) error {
	if !j.Pauses {
		return nil
	}
	switch notServed := b.homeOffers().NotServed; {
	case b.oldPeer:
		return j.At.Errorf("your site's peer is too old for this node; if Forage was upgraded, restart `forage serve`")
	case notServed != "":
		return j.At.Errorf("this node must see the files that earlier scripts and nodes write to its folder, but %s; "+
			"ask your admin for the sudoers rule, or run a peer of your own", notServed)
	case !j.InPlace && len(reasons) == 0 && liveFolder(j) == nil:
		return j.At.Errorf("this node can see its folder only at home; drop --anywhere")
	}
	for i, reason := range reasons {
		if reason.Fix == sendACopy { // that is no remedy for a DAG
			reasons[i].Fix = "submit it on your site's own machine"
		}
	}
	return nil
}

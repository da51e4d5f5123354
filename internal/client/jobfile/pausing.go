package jobfile

import (
	"forage/internal/client/jobfile/draft"
	"forage/internal/mount"
	"forage/job"
)

// checkPausing makes sure that a step which pauses sees its folder as it is when it runs, and never a copy from the time of
// the submit. It keeps the step at home, or refuses it, where the folder cannot be a mount.
func (b *Builder) checkPausing(j *draft.Job) error {
	if !j.Pauses {
		return nil
	}
	folder, _ := mount.Resolve(j.SentFolder)
	switch notServed := b.homeOffers().NotServed; {
	case b.oldPeer:
		return j.At.Errorf("your site's peer is too old for this node; if Forage was upgraded, restart `forage serve`")
	case notServed != "":
		return j.At.Errorf("this node must see the files that earlier scripts and nodes write to its folder, but %s; "+
			"ask your admin for the sudoers rule, or run a peer of your own", notServed)
	case b.Remote && b.Anywhere:
		return j.At.Errorf("through --via, this node can see its folder only at home; drop --anywhere")
	case b.Remote:
		j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
			Why: "its nodes must see the folder as it changes", Fix: "submit it on your site's own machine",
		})
	}
	return j.At.Wrap(job.CheckMountPath(folder))
}

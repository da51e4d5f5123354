package doctor

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/net/mesh"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/internal/task/sandbox"
	"forage/internal/version"
	"forage/lrms"
)

// Peer is what a running peer tells the doctor of itself.
type Peer struct {
	Dir sitedir.Dir
	// Started is the config that the peer started with, and Current the one that it read last.
	Started, Current *config.Config
	// Review returns the peer's warnings about a config.
	Review func(*config.Config) []string
	Mesh   *mesh.Mesh
	Driver lrms.Cluster // nil without a batch system
	// Nodes are what the workers have found out about their machines.
	Nodes []sandbox.Examined
	// Problems are what keeps the site from its work, as /health reports them.
	Problems []string
	// Online counts the other members that are online. If the scheduler could not be asked, Unknown is its error.
	Online  int
	Unknown error
}

// Examine runs all checks. It runs inside the peer, so it sees what the peer's account and environment see.
func (p *Peer) Examine(ctx context.Context) api.Examination {
	found := api.Examination{KeyFile: keyFile(p.Dir), BatchKinds: []string{}}
	batch := skipped(noBatch)
	if p.Driver != nil {
		batch = checkBatch(ctx, p.Current, p.Driver)
		for _, kind := range p.Driver.Kinds() {
			found.BatchKinds = append(found.BatchKinds, kind.Name)
		}
	}
	found.Checks = slices.Concat([]api.Check{
		p.checkConfig().named("config"), checkDirectory(p.Dir).named("directory"), checkDisk(p.Dir, p.Started).named("disk"),
	}, checkGuests(ctx, p.Current, p.Nodes), []api.Check{
		p.checkHealth().named("peer"), p.checkMembers().named("members"), p.checkApproval().named("approval"),
		p.checkReachable(ctx).named("reachable"), p.checkRelay(ctx).named("relay"), batch.named("batch"),
	})
	return found
}

func (p *Peer) checkConfig() finding {
	settings, err := config.Load(p.Dir.Config())
	if err != nil {
		return checkConfig(p.Dir, err, nil)
	}
	warnings := p.Review(settings)
	if !reflect.DeepEqual(settings, p.Current) {
		warnings = append(warnings, "the file has changed since the peer read it; run `forage reload`")
	}
	return checkConfig(p.Dir, nil, warnings)
}

func (p *Peer) checkHealth() finding {
	if len(p.Problems) > 0 {
		return failed(strings.Join(p.Problems, "; "), "see the other checks, and the peer's log")
	}
	return fine("version %s is running and healthy", version.String())
}

func (p *Peer) checkMembers() finding {
	if err := p.Mesh.Membership(); err != nil {
		return failed(err.Error(), "ask a member for an invitation, and run `forage join` in a new directory")
	}
	others := len(p.Mesh.Members()) - 1
	switch {
	case others == 0:
		return skipped("the site is the only member; `forage invite` brings another")
	case p.Unknown != nil:
		return skipped(p.Unknown.Error())
	}
	detail := fmt.Sprintf("%d of %d other members are online", p.Online, others)
	switch p.Online {
	case 0:
		return failed(detail, "see that their peers run, and that this machine may connect out to their ports; "+
			"the peer's log names a site of another version")
	case others:
		return fine("%s", detail)
	default:
		return warned(detail, "`forage sites` says which are not; tell their admins, or `forage revoke` one that is gone for good")
	}
}

// checkApproval tells a site whose config is older than the setting.
func (p *Peer) checkApproval() finding {
	switch jobs := &p.Current.Jobs; {
	case jobs.ApproveMembers:
		return fine("jobs go only to members that are approved, or that a trusted site has invited")
	case len(jobs.Sites) > 0:
		return fine("jobs go only to the sites in jobs.sites")
	}
	return warned("users' jobs and files may go to any site that any inviter admits",
		"set approve_members = true under [jobs], run `forage reload`, and see `forage members`")
}

// splitWitnesses lists the names of the sites whose try succeeded, and the errors of the others.
func splitWitnesses(witnesses []mesh.Witness) (succeeded, failures string) {
	slices.SortFunc(witnesses, func(a, b mesh.Witness) int { return cmp.Compare(a.Name, b.Name) })
	var good, bad []string
	for _, w := range witnesses {
		if w.Err == nil {
			good = append(good, w.Name)
		} else {
			bad = append(bad, fmt.Sprintf("%s: %v", w.Name, w.Err))
		}
	}
	return strings.Join(good, ", "), strings.Join(bad, "; ")
}

func (p *Peer) checkReachable(ctx context.Context) finding {
	if p.Started.Listen == "" {
		return skipped("the site only dials out")
	}
	address := cmp.Or(p.Started.Announce, p.Started.Listen)
	fix := "open that TCP port in the firewall; behind a NAT, set announce to the outside HOST:PORT; " +
		"or set listen = \"\" to use relays. Then restart the peer"
	succeeded, failures := splitWitnesses(p.Mesh.DialBacks(ctx))
	switch {
	case succeeded == "" && failures == "":
		return skipped("no member is connected that could try " + address)
	case succeeded == "":
		return failed("other sites cannot dial "+address+" ("+failures+")", fix)
	case failures != "":
		return warned("some sites cannot dial "+address+" ("+failures+")", fix)
	default:
		return fine("dialled at %s by %s", address, succeeded)
	}
}

func (p *Peer) checkRelay(ctx context.Context) finding {
	if p.Started.Listen != "" {
		return skipped("a site that listens needs none")
	}
	const fix = "a member that listens must be online and within this machine's reach; or set listen, and restart the peer"
	succeeded, failures := splitWitnesses(p.Mesh.Relays(ctx))
	if succeeded == "" {
		return failed("no member relays for this site: "+cmp.Or(failures, "none that listens is connected"), fix)
	}
	return fine("others reach this site through %s", succeeded)
}

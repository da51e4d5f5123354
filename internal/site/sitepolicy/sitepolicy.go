// Package sitepolicy translates a site's config into the terms of the scheduler and of the sandbox.
//
// Package config reads and checks the file, and many commands need that. Only the peer and the doctor need this
// translation. Every function here expects a config that has passed its checks, and changes nothing.
package sitepolicy

import (
	"cmp"
	"strings"

	"forage/identity"
	"forage/internal/reach"
	"forage/internal/site/config"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

// Sharing returns what the site lends, to whom and when, and where its own jobs may go. The policy calls lookUp each
// time it is asked about a site, so it also covers sites that join later.
func Sharing(settings *config.Config, lookUp func(scheduling.SiteID) identity.Site) scheduling.Policy {
	lending, gatekeeper := &settings.Lending, settings.Gatekeeper()
	policy := scheduling.Policy{
		MaxCores:       lending.MaxCores,
		MaxTime:        lending.MaxTime.Duration,
		IdleAfter:      lending.IdleAfter.Duration,
		EvictAfter:     lending.EvictAfter.Duration,
		MaxReservation: lending.MaxReservation.Duration,
		MaxGangWait:    lending.MaxGangWait.Duration,
		KeepBytes:      lending.KeepPerSite.Bytes,
		Destinations:   settings.Jobs.Sites,
		Budgets:        budgets(settings.Limits, lookUp),
		Admit: func(id scheduling.SiteID, shape *job.Shape) scheduling.Grant {
			home := lookUp(id)
			decision := gatekeeper.Decide(home, shape)
			capped, overCap := caps(settings, &guest{home, shape.Owner, decision.Organisations}, shape)
			return scheduling.Grant{
				Refusal: cmp.Or(decision.Refusal, overCap, spanRefusal(&settings.Confinement, shape),
					streamsRefusal(&settings.Confinement, shape)),
				Organisations: strings.Join(decision.Organisations, ","),
				Accounts:      decision.Accounts,
				Caps:          capped,
			}
		},
		Share: func(id scheduling.SiteID) float64 {
			for _, limit := range settings.Limits {
				if limit.Share > 0 && lookUp(id).In([]string{limit.Site}) {
					return limit.Share
				}
			}
			return 1
		},
	}
	for _, window := range lending.Windows() {
		policy.Hours = append(policy.Hours, scheduling.Window{From: window.From, Until: window.Until})
	}
	return policy
}

// spanRefusal says why a guest of several nodes is not allowed, or returns "". Such a task cannot be confined.
func spanRefusal(c *config.Confinement, shape *job.Shape) string {
	switch {
	case shape.Nodes <= 1:
	case !c.Network:
		return "it forbids network use, and a task of several nodes cannot be held to that"
	case !c.MultiNodeGuests:
		return "it takes no other site's task of several nodes, since such a task cannot be confined; " +
			"its admin can set confinement.multi_node_guests"
	}
	return ""
}

// streamsRefusal says why a guest that needs a terminal or its home's ports is not allowed, or returns "".
func streamsRefusal(c *config.Confinement, shape *job.Shape) string {
	if c.Streams || job.CarriesStreams.MissingFrom(shape.Capabilities) != "" {
		return ""
	}
	return "it allows no terminals or ports in other sites' tasks; its admin can set confinement.streams"
}

// Weight returns the function by which the site's jobs choose among lenders: jobs.weight, or else the built-in rule.
func Weight(settings *config.Config) (func(*scheduling.Candidate) float64, error) {
	if settings.Jobs.Weight == "" {
		return scheduling.DefaultWeight, nil
	}
	return scheduling.WeightExpression(settings.Jobs.Weight)
}

// Confinement returns what a confined task may use. It travels to the worker with each assignment.
func Confinement(settings *config.Config) workerwire.Policy {
	c := &settings.Confinement
	policy := workerwire.Policy{
		Readable:         c.Readable,
		Writable:         c.Writable,
		NoNetwork:        !c.Network,
		WithoutLandlock:  c.LendWithoutLandlock,
		ProcessesPerCore: c.ProcessesPerCore,
		DefaultDisk:      c.DefaultDisk.Bytes,
		KeepFree:         c.KeepFree.Bytes,
		NoNamespaces:     !c.Namespaces,
	}
	if c.Network && !reach.Unlimited(c.Reach) {
		policy.NoNetwork, policy.Reach = true, &workerwire.Reach{Entries: c.Reach}
	}
	return policy
}

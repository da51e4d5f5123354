package node

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/peer/sitepolicy"
	"forage/internal/site/config"
	"forage/internal/site/machine"
	"forage/internal/site/tomlfile"
	"forage/internal/task/sandbox"
	"forage/scheduling"
)

// policy is what the admin can change while the peer runs, and what it is applied to.
type policy struct {
	// settings is the config as last read. node.config stays as it was at the start.
	settings atomic.Pointer[config.Config]
	owner    machine.OwnerWatch

	mu         sync.Mutex // keeps changes in order on their way to the loop
	conditions scheduling.Conditions
}

func (n *node) settings() *config.Config { return n.policy.settings.Load() }

// adopt checks what a config says of this machine, and returns it in the scheduler's terms.
func (n *node) adopt(settings *config.Config) (c scheduling.Config, err error) {
	for i, rule := range settings.Rules {
		for _, account := range rule.Accounts {
			if err := n.checkGuest(account); err != nil {
				return c, config.Locate(n.dir.Config(), &tomlfile.KeyError{Key: fmt.Sprintf("rule.%d.accounts", i+1), Problem: "cannot be used: " + err.Error()})
			}
		}
	}
	n.policy.settings.Store(settings)
	c = scheduling.Config{
		LostAfter: settings.Jobs.LostAfter.Duration, MaxAttempts: settings.Jobs.MaxAttempts, Closed: n.closedBecause(),
		Policy: sitepolicy.Sharing(settings, func(id scheduling.SiteID) identity.Site {
			return identity.Site{ID: string(id), Name: n.network.siteName(id)}
		}),
	}
	c.Weight, err = sitepolicy.Weight(settings)
	return c, err
}

func (n *node) checkGuest(account string) error {
	switch {
	case account == n.accounts.Peer:
		return errors.New(account + " runs the peer")
	case n.accounts.root:
		_, err := sandbox.LookupAccount(account)
		return err
	case !n.accounts.Shared:
		return errors.New("the peer can use other accounts only as root, or with batch.shared")
	}
	return nil
}

// reload reads config.toml again. A file with a fault changes nothing. It returns warnings.
func (n *node) reload(ctx context.Context) (warnings []string, err error) {
	n.policy.mu.Lock()
	defer n.policy.mu.Unlock()
	settings, err := config.Load(n.dir.Config())
	if err != nil {
		return nil, err
	}
	c, err := n.adopt(settings)
	if err != nil {
		return nil, err
	}
	warnings = n.review(settings)
	n.log.Info("read the config again", "warnings", warnings)
	n.sense()
	conditions := n.policy.conditions
	return warnings, n.loop.decide(context.WithoutCancel(ctx), func(s *scheduling.Site, now scheduling.Time) {
		s.Observe(now, conditions)
		s.Reconfigure(now, c)
	})
}

// review warns of what a valid config may not do as its admin expects.
func (n *node) review(settings *config.Config) []string {
	return append(n.needRestart(settings), n.strangers(settings)...)
}

func (n *node) needRestart(fresh *config.Config) (warnings []string) {
	note := func(what string, same bool) {
		if !same {
			warnings = append(warnings, "the change to "+what+" takes effect when `forage serve` is restarted; running tasks outlive that")
		}
	}
	old := n.config
	note("listen", old.Listen == fresh.Listen)
	note("announce", old.Announce == fresh.Announce)
	note("driver or [batch]", old.Driver == fresh.Driver && reflect.DeepEqual(old.Batch, fresh.Batch))
	note("[machine]", old.Machine == fresh.Machine)
	note("[workers]", old.Workers == fresh.Workers)
	note("[data]", reflect.DeepEqual(old.Data, fresh.Data))
	note("[software]", reflect.DeepEqual(old.Software, fresh.Software))
	note("[web]", reflect.DeepEqual(old.Web, fresh.Web))
	note("[attributes]", reflect.DeepEqual(old.SiteAttributes(), fresh.SiteAttributes()))
	note("lending.account", old.Lending.Account == fresh.Lending.Account)
	return warnings
}

// strangers warns of names that no member has, since a misspelt one in a rule that denies lets the site in.
func (n *node) strangers(settings *config.Config) (warnings []string) {
	known := map[string]bool{}
	for _, member := range n.network.mesh.Members() {
		known[n.network.siteName(siteID(member.ID))], known[member.ID.String()] = true, true
	}
	for _, name := range settings.NamedSites() {
		if !known[name] {
			warnings = append(warnings, fmt.Sprintf("the config names the site %s, which is no member's name or ID; `forage sites` lists them", name))
		}
	}
	return warnings
}

func (n *node) reloadOn(signals <-chan struct{}) {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-signals:
			if _, err := n.reload(n.ctx); err != nil && n.ctx.Err() == nil {
				n.log.Warn("keeping the old config", "error", err)
			}
		}
	}
}

func (n *node) drain(ctx context.Context, order scheduling.Drain) error {
	n.policy.mu.Lock()
	defer n.policy.mu.Unlock()
	if err := n.store.SetDrain(order); err != nil {
		return err
	}
	n.policy.conditions.Drain = order
	conditions := n.policy.conditions
	return n.loop.decide(context.WithoutCancel(ctx), func(s *scheduling.Site, now scheduling.Time) { s.Observe(now, conditions) })
}

// sense brings the conditions up to date. It needs mu.
func (n *node) sense() {
	c, lending := &n.policy.conditions, &n.settings().Lending
	err := n.checkRoom()
	if full := err != nil; full && !c.DiskFull {
		n.log.Warn("taking no new work until there is room", "dir", n.dir, "error", err)
	} else if !full && c.DiskFull {
		n.log.Info("the disk has room again")
	}
	c.DiskFull, c.Week, c.OwnerIdle = err != nil, config.TimeOfWeek(time.Now()), 0
	if lending.IdleAfter.Duration > 0 {
		c.OwnerIdle = n.policy.owner.Idle(n.ctx, lending.OwnerCommand)
	}
}

func (n *node) watchConditions() {
	for told := (scheduling.Conditions{}); clock.Sleep(n.ctx, time.Second); {
		n.policy.mu.Lock()
		n.sense()
		if conditions := n.policy.conditions; conditions != told {
			told = conditions
			n.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.Observe(now, conditions) })
		}
		n.policy.mu.Unlock()
	}
}

package settings

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/owner"
	"forage/internal/peer/engine"
	"forage/internal/peer/runas"
	"forage/internal/site/config"
	"forage/internal/site/sitepolicy"
	"forage/internal/site/tomlfile"
	"forage/internal/task/sandbox"
	"forage/scheduling"
)

// Federation knows the members by name.
type Federation interface {
	Members() []identity.Member
	Name(scheduling.SiteID) string
}

// Manager reloads the config, and senses the machine.
type Manager struct {
	Self       scheduling.SiteID
	Live       *Live
	Engine     *engine.Engine
	Federation Federation
	Accounts   runas.Accounts
	Log        *slog.Logger
	// Unapproved is as in scheduling.Policy.
	Unapproved func(scheduling.SiteID) string
	// Reloaded is called when a new config has been adopted. Its error is a warning for the admin.
	Reloaded func(context.Context) error

	// mu is held from a reading of the file or the machine until the engine has it, so that readings stay in order.
	mu     sync.Mutex
	owner  *owner.Sensor // nil until the owner is first looked for
	sensed engine.Sensed // the last reading that the engine was given
}

// Initial gives the scheduler's part of the config that the peer started with, and a first reading of the machine.
func (m *Manager) Initial(ctx context.Context) (scheduling.Config, engine.Sensed, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	translated, err := m.translate(m.Live.Started)
	if err == nil {
		m.record(m.sense(ctx, m.Live.Started))
	}
	return translated, m.sensed, err
}

// Reload reads config.toml again, and returns warnings about it. If it fails, then nothing has changed.
func (m *Manager) Reload(ctx context.Context) (warnings []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh, err := config.Load(m.Live.Dir.Config())
	if err != nil {
		return nil, err
	}
	change := engine.Reconfiguration{Adopt: func() { m.Live.current.Store(fresh) }}
	if change.Config, err = m.translate(fresh); err != nil {
		return nil, err
	}
	change.Sensed = m.sense(ctx, fresh)
	if err := m.Engine.Reconfigure(ctx, change); err != nil {
		return nil, err
	}
	m.record(change.Sensed)
	warnings = m.Review(fresh)
	if err := m.Reloaded(ctx); err != nil {
		warnings = append(warnings, err.Error())
	}
	m.Log.Info("read the config again", "warnings", warnings)
	return warnings, nil
}

// ReloadOn reloads with each signal, until ctx ends.
func (m *Manager) ReloadOn(ctx context.Context, signals <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			if _, err := m.Reload(ctx); err != nil && ctx.Err() == nil {
				m.Log.Warn("keeping the old config", "error", err)
			}
		}
	}
}

// translate checks what a config says of this machine, and returns the config in the scheduler's terms.
func (m *Manager) translate(c *config.Config) (scheduling.Config, error) {
	if err := m.checkGuestAccounts(c); err != nil {
		return scheduling.Config{}, err
	}
	policy := sitepolicy.Sharing(c, func(id scheduling.SiteID) identity.Site {
		return identity.Site{ID: string(id), Name: m.Federation.Name(id)}
	})
	policy.Unapproved = m.Unapproved
	weight, err := sitepolicy.Weight(c)
	return scheduling.Config{
		LostAfter: c.Jobs.LostAfter.Duration, MaxAttempts: c.Jobs.MaxAttempts, Policy: policy, Weight: weight,
		DefaultTime: c.Jobs.DefaultTime.Duration,
	}, err
}

func (m *Manager) checkGuestAccounts(c *config.Config) error {
	for i, rule := range c.Rules {
		for _, account := range rule.Accounts {
			err := m.Accounts.CheckGuest(account)
			if err == nil && m.Accounts.Root {
				_, err = sandbox.LookupAccount(account)
			}
			if err != nil {
				key := fmt.Sprintf("rule.%d.accounts", i+1)
				return config.Locate(m.Live.Dir.Config(), &tomlfile.KeyError{Key: key, Problem: "cannot be used: " + err.Error()})
			}
		}
	}
	return nil
}

// Watch senses the machine once a second and tells the engine of each change, until ctx ends.
func (m *Manager) Watch(ctx context.Context) {
	for clock.Sleep(ctx, time.Second) {
		m.mu.Lock()
		if sensed := m.sense(ctx, m.Live.Current()); sensed != m.sensed {
			m.record(sensed)
			m.Engine.PostSensed(sensed)
		}
		m.mu.Unlock()
	}
}

func (m *Manager) sense(ctx context.Context, c *config.Config) engine.Sensed {
	now := time.Now()
	sensed := engine.Sensed{DiskFull: m.Live.CheckRoom() != nil, Week: owner.TimeOfWeek(now)}
	sensed.Today, _ = scheduling.Day.Around(now)
	if c.Lending.IdleAfter.Duration > 0 {
		if m.owner == nil {
			m.owner = owner.NewSensor(m.Live.Dir.IdleHistory())
		}
		reading := m.owner.Read(ctx, owner.Terms{IdleAfter: c.Lending.IdleAfter.Duration, Command: c.Lending.OwnerCommand})
		sensed.OwnerIdle, sensed.LikelyFreeFor = reading.Idle, reading.LikelyFreeFor
	}
	return sensed
}

// record notes a reading that the engine is given, and logs a change in the disk's state.
func (m *Manager) record(sensed engine.Sensed) {
	switch {
	case sensed.DiskFull && !m.sensed.DiskFull:
		m.Log.Warn("taking no new work until there is room", "dir", m.Live.Dir, "error", m.Live.CheckRoom())
	case !sensed.DiskFull && m.sensed.DiskFull:
		m.Log.Info("the disk has room again")
	}
	m.sensed = sensed
}

package workers

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"forage/internal/clock"
	"forage/internal/expr"
	"forage/internal/peer/engine"
	"forage/internal/peer/pool"
	"forage/internal/peer/settings"
	"forage/internal/site/software"
	"forage/internal/task/apptainer"
	"forage/internal/task/workerwire"
)

// surveyPeriod is how soon a newly installed module is advertised.
const surveyPeriod = 15 * time.Minute

// softwareWatch keeps the inventory of the site's software current.
type softwareWatch struct {
	settings  *settings.Live
	engine    *engine.Engine
	log       *slog.Logger
	inventory atomic.Pointer[software.Inventory]
}

func newSoftwareWatch(ctx context.Context, live *settings.Live, e *engine.Engine, log *slog.Logger) *softwareWatch {
	s := &softwareWatch{settings: live, engine: e, log: log}
	inventory, _ := s.survey(ctx)
	s.inventory.Store(inventory)
	return s
}

// survey reports false if it failed without finding any module. Such an inventory should replace no earlier one.
func (s *softwareWatch) survey(ctx context.Context) (inventory *software.Inventory, usable bool) {
	inventory, err := software.Survey(ctx, &s.settings.Started.Software)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot advertise all modules; see [software] in "+s.settings.Dir.Config(), "error", err)
	}
	return inventory, err == nil || len(inventory.Modules) > 0
}

func (s *softwareWatch) watch(ctx context.Context) {
	for clock.Sleep(ctx, surveyPeriod) {
		if inventory, usable := s.survey(ctx); usable && !reflect.DeepEqual(inventory, s.inventory.Load()) {
			s.inventory.Store(inventory)
			s.engine.Post(s.attributes())
		}
	}
}

// attributes returns what the site's nodes advertise: the admin's own attributes, and the present inventory.
func (s *softwareWatch) attributes() engine.SoftwareChanged {
	config := s.settings.Started
	site := withSoftware(config.SiteAttributes(), s.inventory.Load())
	if config.Software.JoinedMachines {
		return engine.SoftwareChanged{Site: site, Joined: site}
	}
	return engine.SoftwareChanged{Site: site, Joined: withSoftware(config.SiteAttributes(), &software.Inventory{})}
}

// withSoftware adds what an inventory offers to the admin's attributes. Two lists with one name are joined.
func withSoftware(own expr.Attributes, inventory *software.Inventory) expr.Attributes {
	attributes := inventory.Attributes()
	for name, value := range own {
		if found := attributes[name]; len(found.List) > 0 && value.Type == found.Type {
			value.List = slices.Concat(value.List, found.List)
		}
		attributes[name] = value
	}
	return attributes
}

// equip gives an assignment what its task needs of the site's software, and lets the task read that.
func (s *softwareWatch) equip(a *pool.Assignment) {
	inventory := s.inventory.Load()
	readable := slices.Concat(a.Policy.Readable, inventory.Paths)
	switch {
	case a.Task.Image != "":
		a.Software = workerwire.Software{Apptainer: inventory.Apptainer, Paths: readable}
	case a.Task.Prologue:
		a.Software.Prologue = inventory.Prologue
		readable = append(readable, inventory.ModuleFolders...)
	}
	if a.Task.StartsContainers && inventory.Apptainer != "" {
		a.Software.Apptainer = inventory.Apptainer
		readable = append(readable, apptainer.Folders(inventory.Apptainer)...)
	}
	a.Policy.Readable = readable
}

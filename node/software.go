package node

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"forage/internal/clock"
	"forage/internal/expr"
	"forage/internal/peer/pool"
	"forage/internal/site/setup"
	"forage/internal/site/software"
	"forage/internal/task/workerwire"
	"forage/scheduling"
)

// surveyPeriod is how soon a newly installed module is advertised.
const surveyPeriod = 15 * time.Minute

func (n *node) surveySoftware() (inventory *software.Inventory, complete bool) {
	inventory, err := software.Survey(n.ctx, &n.config.Software)
	if err != nil && n.ctx.Err() == nil {
		n.log.Warn("cannot advertise all modules; see [software] in "+n.dir.Config(), "error", err)
	}
	return inventory, err == nil || len(inventory.Modules) > 0
}

// withSoftware adds what an inventory offers to the admin's attributes. Lists of one name are joined.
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

// setSoftware comes before the loop runs, or runs on it.
func (w *workers) setSoftware(n *node, inventory *software.Inventory) {
	own := n.config.SiteAttributes()
	w.software, w.attributes = inventory, withSoftware(own, inventory)
	if w.joinedAttributes = w.attributes; !n.config.Software.JoinedMachines {
		w.joinedAttributes = withSoftware(own, &software.Inventory{})
	}
}

func (n *node) watchSoftware() {
	for w := &n.workers; clock.Sleep(n.ctx, surveyPeriod); {
		inventory, complete := n.surveySoftware()
		n.loop.post(func(s *scheduling.Site, now scheduling.Time) {
			if !complete || reflect.DeepEqual(inventory, w.software) {
				return
			}
			w.setSoftware(n, inventory)
			w.kinds = slices.Clone(w.kinds)
			for i, kind := range w.kinds {
				if kind.Batch || kind.Name == setup.OwnMachine || n.config.Software.JoinedMachines {
					w.kinds[i].Attributes = maps.Clone(kind.Attributes)
					maps.Copy(w.kinds[i].Attributes, w.attributes)
				}
			}
			s.SetKinds(now, w.kinds)
		})
	}
}

// equip gives an assignment what its task needs of the site's software. It runs on the loop.
func (w *workers) equip(a *pool.Assignment) {
	readable := slices.Concat(a.Policy.Readable, w.software.Paths)
	switch {
	case a.Task.Image != "":
		a.Software = workerwire.Software{Apptainer: w.software.Apptainer, Paths: readable}
	case a.Task.Prologue:
		a.Software.Prologue, readable = w.software.Prologue, append(readable, w.software.ModuleFolders...)
	}
	a.Policy.Readable = readable
}

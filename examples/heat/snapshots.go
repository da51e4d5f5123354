package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Forage saves each task's checkpoint at a moment of its own, so after a loss the tasks may come back with different steps. Each
// therefore keeps several snapshots, and all go on from the newest that they have in common.
const stateFolder, keptSnapshots = "state", 50

func snapshotPath(step int) string { return filepath.Join(stateFolder, strconv.Itoa(step)) }

// snapshots lists the steps that have one, in rising order.
func snapshots() (steps []int) {
	entries, _ := os.ReadDir(stateFolder) // there is none at the first start
	for _, entry := range entries {
		if step, err := strconv.Atoi(entry.Name()); err == nil {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return steps
}

func save(s *strip, step int) error {
	err := cmp.Or(os.MkdirAll(stateFolder, 0o755), s.write(snapshotPath(step)))
	if steps := snapshots(); err == nil && len(steps) > keptSnapshots {
		return os.Remove(snapshotPath(steps[0]))
	}
	return err
}

// resume loads the newest snapshot that every task has, and returns its step. The common steps go down the chain, and the choice
// comes back up.
func resume(c *chain, s *strip) (step int, err error) {
	own := append([]int{0}, snapshots()...)
	common := slices.Clone(own)
	if err := receive(c.above, &common); err != nil {
		return 0, err
	}
	common = slices.DeleteFunc(common, func(step int) bool { return !slices.Contains(own, step) })
	step = slices.Max(common)
	if err := cmp.Or(send(c.below, common), receive(c.below, &step)); err != nil {
		return 0, err
	} else if err := send(c.above, step); err != nil || step == 0 {
		return 0, err
	}
	return step, s.read(snapshotPath(step))
}

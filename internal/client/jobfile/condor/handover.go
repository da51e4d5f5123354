package condor

import (
	"cmp"
	"math/big"
	"path/filepath"
	"slices"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// maxAncestors is the most ancestors, beyond its parents, from which a step takes a file that no step declares.
const maxAncestors = 32

// handover works out which steps produce the files that other steps read. Under DAGMan, nodes exchange files through
// the submit folder. In Forage they may run at different sites, so each step must take its ancestors' outputs as
// inputs. A step is known here by its index in steps.
type handover struct {
	plan    *draft.Plan
	steps   []*draft.Job
	parents [][]int
	// position is each step's place in an order in which the steps could run.
	position []int
	// declared maps an absolute path to the steps that name it as an output. within maps a folder to the steps that
	// name an output below it.
	declared, within map[string][]int
	// reads has the sources of each step's inputs.
	reads []map[string]bool
	// exists remembers which paths exist on this machine.
	exists map[string]bool
	// descendants has a bit for each descendant of a step. It is filled only for the steps that need it.
	descendants map[int]*big.Int
	children    [][]int
}

// handOver links each step of the plan to the ancestors whose outputs it needs.
func handOver(plan *draft.Plan) error {
	order, byName, err := draft.Order(plan.Jobs)
	if err != nil {
		return err
	}
	n := len(order)
	h := &handover{
		plan: plan, steps: plan.Jobs, parents: make([][]int, n), children: make([][]int, n),
		position: make([]int, n), reads: make([]map[string]bool, n),
		declared: map[string][]int{}, within: map[string][]int{}, exists: map[string]bool{}, descendants: map[int]*big.Int{},
	}
	for position, i := range order {
		h.position[i] = position
		for _, link := range h.steps[i].Links {
			parent := byName[link.Step]
			h.parents[i], h.children[parent] = append(h.parents[i], parent), append(h.children[parent], i)
		}
		h.index(i)
	}
	for _, i := range order {
		if len(h.parents[i]) > 0 && !h.steps[i].Pauses { // a late node reads the folder itself
			h.linkInputs(i)
		}
	}
	return nil
}

// index records a step's outputs and inputs.
func (h *handover) index(i int) {
	j := h.steps[i]
	for _, output := range append([]string{j.Stdout, j.Stderr}, j.Outputs...) {
		for _, path := range j.ForTasks(output) {
			if !filepath.IsLocal(path) {
				continue
			}
			h.declared[filepath.Join(j.Folder, path)] = append(h.declared[filepath.Join(j.Folder, path)], i)
			for folder := filepath.Dir(path); folder != "."; folder = filepath.Dir(folder) {
				h.within[filepath.Join(j.Folder, folder)] = append(h.within[filepath.Join(j.Folder, folder)], i)
			}
		}
	}
	h.reads[i] = make(map[string]bool, len(j.Sends))
	for _, send := range j.Sends {
		h.reads[i][send.Source] = true
	}
}

// linkInputs makes a step take the outputs of the ancestors that produce its inputs. It stops sending the local copy
// of a file that an ancestor is sure to produce.
func (h *handover) linkInputs(i int) {
	j := h.steps[i]
	var sources []int
	if j.SentFolder != "" {
		sources = slices.Concat(h.parents[i], h.higherAncestors(i))
	}
	var kept []draft.Send
	for _, send := range j.Sends {
		if draft.IsURL(send.Source) {
			kept = append(kept, send)
			continue
		}
		producers, useLocalCopy := h.producers(i, send)
		below, inside := draft.Below(j.Folder, h.plan.Abs(send.Source))
		if len(producers) > 0 && inside && below != send.Path {
			// The file arrives at the path where it was made, so it needs a second name.
			from, _ := filepath.Rel(filepath.Clean(j.WorkDir), below)
			to, _ := filepath.Rel(filepath.Clean(j.WorkDir), send.Path)
			j.Aliases, send.Path = append(j.Aliases, draft.Move{From: from, To: to}), below
		}
		sources = append(sources, producers...)
		if useLocalCopy || len(producers) == 0 || !inside {
			kept = append(kept, send)
		}
	}
	j.Sends = kept
	// The outputs of later steps overwrite those of earlier ones, as they would in a shared folder.
	slices.SortFunc(sources, func(a, b int) int { return cmp.Compare(h.position[a], h.position[b]) })
	for _, source := range slices.Compact(sources) {
		other := h.steps[source]
		if path, inside := draft.Below(j.Folder, other.Folder); inside && other.HasOutputs() {
			j.Links = append(j.Links, draft.Link{At: j.At, Step: other.Name, Path: path, Layout: job.Flat})
		}
	}
}

// producers lists the ancestors of a step that produce an input, or may change it. useLocalCopy is true if the file
// exists on this machine, and no ancestor declares it as an output.
func (h *handover) producers(i int, send draft.Send) (producers []int, useLocalCopy bool) {
	useLocalCopy = true
	undeclared := false
	for _, source := range h.steps[i].ForTasks(send.Source) {
		path, before := h.plan.Abs(source), len(producers)
		for folder := path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			producers = append(producers, h.ancestorsAmong(h.declared[folder], i)...)
		}
		declared := len(producers) > before
		producers = append(producers, h.ancestorsAmong(h.within[path], i)...)
		useLocalCopy, undeclared = useLocalCopy && !declared && h.existsHere(path), undeclared || !declared
	}
	if !undeclared || useLocalCopy && send.Program {
		return producers, useLocalCopy
	}
	// A step that declares no outputs returns all that it writes in its own folder.
	folder := filepath.Dir(h.plan.Abs(send.Source))
	mayMake := func(a int) bool {
		other := h.steps[a]
		return other.ReturnChanged && (!useLocalCopy || other.SentFolder != "" || filepath.Join(other.Folder, other.WorkDir) == folder)
	}
	for _, a := range h.parents[i] {
		if mayMake(a) {
			producers = append(producers, a)
		}
	}
	for _, a := range h.higherAncestors(i) {
		if !h.reads[a][send.Source] && mayMake(a) {
			producers = append(producers, a)
		}
	}
	return producers, useLocalCopy
}

// existsHere reports whether a path exists on this machine.
func (h *handover) existsHere(path string) bool {
	if _, known := h.exists[path]; !known {
		h.exists[path] = exists(path)
	}
	return h.exists[path]
}

// higherAncestors lists the nearest ancestors above a step's parents, up to maxAncestors of them.
func (h *handover) higherAncestors(i int) []int {
	found := make([]int, 0, maxAncestors)
	climb := func(from int) {
		for _, a := range h.parents[from] {
			if len(found) < maxAncestors && !slices.Contains(found, a) {
				found = append(found, a)
			}
		}
	}
	for _, parent := range h.parents[i] {
		climb(parent)
	}
	for next := 0; next < len(found) && len(found) < maxAncestors; next++ {
		climb(found[next])
	}
	return found
}

// ancestorsAmong returns the candidates that are ancestors of step i. The candidates must be in order of position.
func (h *handover) ancestorsAmong(candidates []int, i int) (ancestors []int) {
	// Where many steps write one file, the parents' copies are the latest.
	if len(candidates) > maxAncestors {
		parents := slices.DeleteFunc(slices.Clone(h.parents[i]), func(p int) bool {
			_, found := slices.BinarySearchFunc(candidates, p, func(a, b int) int { return cmp.Compare(h.position[a], h.position[b]) })
			return !found
		})
		if len(parents) > 0 {
			return parents
		}
	}
	for _, a := range candidates {
		if h.position[a] < h.position[i] && h.leadsTo(a, i) {
			ancestors = append(ancestors, a)
		}
	}
	return ancestors
}

// leadsTo reports whether step a is an ancestor of step i.
func (h *handover) leadsTo(a, i int) bool {
	if slices.Contains(h.parents[i][:min(len(h.parents[i]), maxAncestors)], a) || slices.Contains(h.children[a], i) {
		return true
	}
	if h.descendants[a] == nil {
		found := new(big.Int)
		for queue := []int{a}; len(queue) > 0; queue = queue[1:] {
			for _, child := range h.children[queue[0]] {
				if found.Bit(child) == 0 {
					found, queue = found.SetBit(found, child, 1), append(queue, child)
				}
			}
		}
		h.descendants[a] = found
	}
	return h.descendants[a].Bit(i) == 1
}

package condor

import (
	"cmp"
	"math/big"
	"path/filepath"
	"slices"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// maxAncestors bounds how far above its parents a step looks for a file that no step declares.
const maxAncestors = 32

// handover works out which steps make the files that others read. Under DAGMan, files pass between
// nodes through the submit folder; here a step takes its ancestors' outputs, wherever they ran.
type handover struct {
	plan    *draft.Plan
	steps   []*draft.Job
	parents [][]int
	// rank is each step's place in an order in which they could run.
	rank []int
	// declared has the steps that name an absolute path as an output, and within those that name something below it.
	declared, within map[string][]int
	reads            []map[string]bool
	exists           map[string]bool
	// descendants has, for some steps, a bit for each that comes after them.
	descendants map[int]*big.Int
	children    [][]int
}

func handOver(plan *draft.Plan) error {
	order, byName, err := draft.Order(plan.Jobs)
	if err != nil {
		return err
	}
	n := len(order)
	h := &handover{
		plan: plan, steps: plan.Jobs, parents: make([][]int, n), children: make([][]int, n), rank: make([]int, n), reads: make([]map[string]bool, n),
		declared: map[string][]int{}, within: map[string][]int{}, exists: map[string]bool{}, descendants: map[int]*big.Int{},
	}
	for rank, i := range order {
		h.rank[i] = rank
		for _, link := range h.steps[i].Links {
			parent := byName[link.Step]
			h.parents[i], h.children[parent] = append(h.parents[i], parent), append(h.children[parent], i)
		}
		h.index(i)
	}
	for _, i := range order {
		if len(h.parents[i]) > 0 {
			h.supply(i)
		}
	}
	return nil
}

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

// supply has a step take from its ancestors what they make of its inputs.
func (h *handover) supply(i int) {
	j := h.steps[i]
	var sources []int
	if j.Along != "" {
		sources = slices.Concat(h.parents[i], h.above(i))
	}
	var kept []draft.Send
	for _, send := range j.Sends {
		makers, isThere := h.makers(i, send)
		below, inside := draft.Below(j.Folder, h.plan.Abs(send.Source))
		if len(makers) > 0 && inside && below != send.Path { // it arrives where it was made
			from, _ := filepath.Rel(filepath.Clean(j.WorkDir), below)
			to, _ := filepath.Rel(filepath.Clean(j.WorkDir), send.Path)
			j.Aliases, send.Path = append(j.Aliases, draft.Move{From: from, To: to}), below
		}
		if sources = append(sources, makers...); isThere || len(makers) == 0 || !inside {
			kept = append(kept, send)
		}
	}
	j.Sends = kept
	// The outputs of later steps go over those of earlier ones, as in a shared folder.
	slices.SortFunc(sources, func(a, b int) int { return cmp.Compare(h.rank[a], h.rank[b]) })
	for _, source := range slices.Compact(sources) {
		other := h.steps[source]
		if path, inside := draft.Below(j.Folder, other.Folder); inside && other.HasOutputs() {
			j.Links = append(j.Links, draft.Link{At: j.At, Step: other.Name, Path: path, Layout: job.Flat})
		}
	}
}

// makers lists the ancestors that make a file or may change it, and says whether the present one counts.
func (h *handover) makers(i int, send draft.Send) (makers []int, isThere bool) {
	isThere = true
	undeclared := false
	for _, source := range h.steps[i].ForTasks(send.Source) {
		path, before := h.plan.Abs(source), len(makers)
		for folder := path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			makers = append(makers, h.ancestorsAmong(h.declared[folder], i)...)
		}
		declared := len(makers) > before
		makers = append(makers, h.ancestorsAmong(h.within[path], i)...)
		isThere, undeclared = isThere && !declared && h.isThere(path), undeclared || !declared
	}
	if !undeclared || isThere && send.Program {
		return makers, isThere
	}
	// A step that declares no outputs returns all that it writes in its own folder.
	folder := filepath.Dir(h.plan.Abs(send.Source))
	mayMake := func(a int) bool {
		other := h.steps[a]
		return other.ReturnChanged && (!isThere || other.Along != "" || filepath.Join(other.Folder, other.WorkDir) == folder)
	}
	for _, a := range h.parents[i] {
		if mayMake(a) {
			makers = append(makers, a)
		}
	}
	for _, a := range h.above(i) {
		if !h.reads[a][send.Source] && mayMake(a) {
			makers = append(makers, a)
		}
	}
	return makers, isThere
}

func (h *handover) isThere(path string) bool {
	if _, known := h.exists[path]; !known {
		h.exists[path] = exists(path)
	}
	return h.exists[path]
}

// above lists the nearest ancestors beyond a step's parents.
func (h *handover) above(i int) []int {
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

func (h *handover) ancestorsAmong(candidates []int, i int) (ancestors []int) {
	// Where many steps write one file, the parents' copies are the latest.
	if len(candidates) > maxAncestors {
		if parents := slices.DeleteFunc(slices.Clone(h.parents[i]), func(p int) bool {
			_, found := slices.BinarySearchFunc(candidates, p, func(a, b int) int { return cmp.Compare(h.rank[a], h.rank[b]) })
			return !found
		}); len(parents) > 0 {
			return parents
		}
	}
	for _, a := range candidates {
		if h.rank[a] < h.rank[i] && h.leadsTo(a, i) {
			ancestors = append(ancestors, a)
		}
	}
	return ancestors
}

// leadsTo reports whether one step is an ancestor of another.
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

package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	cudaVariable = "CUDA_VISIBLE_DEVICES"
	rocrVariable = "ROCR_VISIBLE_DEVICES"
	zeVariable   = "ZE_AFFINITY_MASK"
	// gridEngineVariable is read by no runtime. It names the job's GPUs, like "gpu0 gpu2".
	gridEngineVariable = "SGE_HGR_gpu"
	ofTypeVariable     = "FORAGE_GPUS_OF_TYPE"
	orderVariable      = "CUDA_DEVICE_ORDER"
)

// choosing lists the variables through which an admin or a batch system chooses GPUs.
var choosing = []string{cudaVariable, rocrVariable, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", zeVariable}

// variable is the one that the vendor's runtime obeys first.
func (v Vendor) variable() string { return [...]string{cudaVariable, rocrVariable, zeVariable}[v] }

// Lookup reads the worker's own environment, as os.LookupEnv does.
type Lookup func(name string) (string, bool)

func splitNames(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

// choice returns the names of the GPUs that this process has been told to use, and the variable that says so.
// The variable is "" if there is none.
func (m Machine) choice(env Lookup) (names []string, variable string) {
	candidates := []string{m.Vendor.variable()}
	if m.Vendor != NVIDIA || len(m.GPUs) == 0 {
		candidates = append(candidates, choosing...)
	}
	for _, name := range candidates {
		if list, set := env(name); set {
			return splitNames(list), name
		}
	}
	if list, set := env(gridEngineVariable); set {
		return splitNames(strings.ReplaceAll(list, "gpu", "")), gridEngineVariable
	}
	return nil, ""
}

func isSlice(name string) bool { return strings.HasPrefix(name, "MIG-") }

// position returns where the GPU with a name is in m.GPUs, or -1. A name is a number or the start of a UUID. Intel
// writes one tile of a GPU as "1.0".
func (m Machine) position(name string) int {
	whole, _, _ := strings.Cut(name, ".")
	if number, err := strconv.Atoi(whole); err == nil && number >= 0 && number < len(m.GPUs) {
		return number
	}
	return slices.IndexFunc(m.GPUs, func(g GPU) bool { return strings.HasPrefix(name, "GPU-") && strings.HasPrefix(g.UUID, name) })
}

// Chosen returns the GPUs that this process has been told to use. Like CUDA, it stops at a name that is no GPU's.
func (m Machine) Chosen(env Lookup) (chosen []GPU) {
	names, variable := m.choice(env)
	if variable == "" {
		return m.GPUs
	}
	for _, name := range names {
		position := m.position(name)
		if isSlice(name) && len(m.GPUs) > 0 {
			position = 0 // only NVIDIA's library knows which GPU a slice belongs to
		}
		if position < 0 {
			break
		}
		chosen = append(chosen, m.GPUs[position])
	}
	return chosen
}

// Request asks for some of a worker's GPUs.
type Request struct {
	// Indexes count among the GPUs that the worker has been told to use.
	Indexes    []int
	InBatchJob bool
	// HasAll says that the batch job has every GPU that the worker can open, so that they can be shared out among its tasks.
	HasAll bool
	// Confined says that the task will be able to open only the devices of its grant.
	Confined bool
}

// Grant is what gives a task its GPUs.
type Grant struct {
	Vendor Vendor
	// Devices are those that the task may open, and Others those of the GPUs that it may not.
	Devices, Others []string
	Env             []string
}

// Grant works out a task's devices and variables.
func (m Machine) Grant(r Request, env Lookup) (Grant, error) {
	names, variable := m.choice(env)
	if len(r.Indexes) == 0 {
		g := m.open(nil)
		g.Devices, g.Env = nil, []string{cudaVariable + "="}
		if m.Vendor == AMD || variable == rocrVariable {
			g.Env = append(g.Env, rocrVariable+"=")
		}
		return g, nil
	}
	if variable == "" && r.InBatchJob && !r.HasAll {
		return m.openAll(), nil // the batch system has not said which are the job's, and a guess could be another job's
	}
	var err error
	if r.Indexes, err = amongType(r.Indexes, env); err != nil {
		return Grant{}, err
	}
	if last := slices.Max(r.Indexes); slices.Min(r.Indexes) < 0 || variable != "" && last >= len(names) {
		return Grant{}, fmt.Errorf("the worker has no GPU %d, since its %s is %q; lower the site's count of GPUs",
			last, variable, strings.Join(names, ","))
	}
	chosen := pick(names, r.Indexes)
	g, err := m.devicesOf(chosen, r.InBatchJob && len(r.Indexes) >= len(m.GPUs))
	g.Env = m.variables(r, chosen, env, r.Confined && len(g.Others) > 0)
	return g, err
}

// amongType turns indexes among the GPUs of a pilot's type into indexes among all that Slurm has given it. The job script lists
// the former only if the two differ.
func amongType(indexes []int, env Lookup) (translated []int, err error) {
	list, differ := env(ofTypeVariable)
	if !differ {
		return indexes, nil
	}
	all, _ := env("SLURM_JOB_GPUS")
	ofType := splitNames(list)
	for _, index := range indexes {
		if index < 0 || index >= len(ofType) || !slices.Contains(splitNames(all), ofType[index]) {
			return nil, fmt.Errorf("srun has not said which of the job's GPUs (%s) are of the wanted type; "+
				"check that it works on the nodes", all)
		}
		translated = append(translated, slices.Index(splitNames(all), ofType[index]))
	}
	return translated, nil
}

// pick returns some of the names. Without names, a GPU is known by its index.
func pick(names []string, indexes []int) (picked []string) {
	for _, index := range indexes {
		if names == nil {
			picked = append(picked, strconv.Itoa(index))
		} else {
			picked = append(picked, names[index])
		}
	}
	return picked
}

// devicesOf opens the GPUs with some names. The flag hasAll says that every GPU that is open to the worker is the task's.
func (m Machine) devicesOf(names []string, hasAll bool) (Grant, error) {
	if len(m.GPUs) == 0 || hasAll || slices.ContainsFunc(names, isSlice) {
		return m.openAll(), nil
	}
	var positions []int
	for _, name := range names {
		if m.position(name) < 0 {
			return Grant{}, fmt.Errorf("the worker can open %d GPUs, and none is %q; lower the site's count of GPUs", len(m.GPUs), name)
		}
		positions = append(positions, m.position(name))
	}
	return m.open(positions), nil
}

func (m Machine) open(positions []int) Grant {
	g := Grant{Vendor: m.Vendor, Devices: slices.Clone(m.Shared)}
	for position, gpu := range m.GPUs {
		if slices.Contains(positions, position) {
			g.Devices = append(g.Devices, gpu.Device)
		} else {
			g.Others = append(g.Others, gpu.Device)
		}
	}
	return g
}

func (m Machine) openAll() Grant {
	g := m.open(nil)
	g.Devices, g.Others = slices.Concat(g.Devices, g.Others, m.Slices), nil
	return g
}

// variables passes on the worker's own, cut down to the task's GPUs. A runtime numbers only the devices that it can
// open, so where others are closed the same GPUs must be named by new numbers.
func (m Machine) variables(r Request, chosen []string, env Lookup, othersClosed bool) (variables []string) {
	all, source := m.choice(env)
	set := func(name string, names []string) {
		if othersClosed {
			names = m.renumbered(names, chosen)
		}
		variables = append(variables, name+"="+strings.Join(names, ","))
	}
	for _, name := range choosing {
		if list, isSet := env(name); isSet && source != "" && len(splitNames(list)) == len(all) {
			set(name, pick(splitNames(list), r.Indexes))
		}
	}
	if _, isSet := env(m.Vendor.variable()); !isSet && (source == "" || source == gridEngineVariable) {
		set(m.Vendor.variable(), chosen)
	}
	if order, isSet := env(orderVariable); isSet {
		variables = append(variables, orderVariable+"="+order)
	} else if m.Vendor == NVIDIA && len(m.GPUs) > 1 && !r.InBatchJob {
		variables = append(variables, orderVariable+"=PCI_BUS_ID") // CUDA would put the fastest first
	}
	return variables
}

// renumbered gives each of the chosen GPUs that a list names by number its place among the chosen ones.
func (m Machine) renumbered(names, chosen []string) []string {
	positions := make([]int, len(chosen))
	for i, name := range chosen {
		positions[i] = m.position(name)
	}
	order := slices.Compact(slices.Sorted(slices.Values(positions)))
	names = slices.Clone(names)
	for i, name := range names {
		if tile := strings.TrimLeft(name, "0123456789"); tile != name {
			names[i] = strconv.Itoa(slices.Index(order, positions[i])) + tile
		}
	}
	return names
}

package gridengine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/lrms/internal/batch"
)

// cellLasts is how long the cell's configuration is trusted.
const cellLasts = 10 * time.Minute

// cell is how this installation of Grid Engine counts cores, memory and GPUs. Each admin chooses their own names
// for them.
type cell struct {
	memory, gpus complexAttribute
	// otherMemory are further resources for memory that a job must ask for, or of which it would get a default.
	otherMemory []complexAttribute
	// environments gives, by queue, a parallel environment that keeps a job's slots on one host.
	environments map[string]string
	read         time.Time
}

// complexAttribute is a resource that a job can ask for.
type complexAttribute struct {
	name                string
	consumable, perSlot bool
}

func (s *system) readCell(ctx context.Context) (*cell, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cell != nil && time.Since(s.cell.read) < cellLasts {
		return s.cell, nil
	}
	complexes, err := s.run.Output(ctx, "qconf", "-sc")
	if err != nil {
		return nil, err
	}
	c := parseComplexes(complexes)
	queues, err := s.run.Output(ctx, "qconf", "-sql")
	if err != nil {
		return nil, err
	}
	rules := map[string]string{}
	for _, queue := range strings.Fields(queues) {
		if c.environments[queue], err = s.environment(ctx, queue, rules); err != nil {
			return nil, err
		}
	}
	s.cell, c.read = c, time.Now()
	return c, nil
}

// environment finds a queue's parallel environment for one host. rules remembers those already asked for.
func (s *system) environment(ctx context.Context, queue string, rules map[string]string) (string, error) {
	config, err := s.run.Output(ctx, "qconf", "-sq", queue)
	if err != nil {
		return "", err
	}
	for _, name := range values(config, "pe_list") {
		if _, asked := rules[name]; !asked && name != "NONE" {
			text, err := s.run.Output(ctx, "qconf", "-sp", name)
			if err != nil {
				return "", err
			}
			rules[name] = strings.Join(values(text, "allocation_rule"), " ")
		}
		if rules[name] == "$pe_slots" {
			return name, nil
		}
	}
	return "", nil
}

// values returns the words of a key in qconf's output, with those that apply to some hosts only:
// "make,[@big=smp mpi]" gives make, smp and mpi.
func values(config, key string) []string {
	for line := range strings.Lines(strings.ReplaceAll(config, "\\\n", " ")) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n,]", r) })
		if len(words) > 0 && words[0] == key {
			for i, word := range words {
				words[i] = word[strings.LastIndex(word, "=")+1:]
			}
			return slices.DeleteFunc(words[1:], func(word string) bool { return word == "" })
		}
	}
	return nil
}

// parseComplexes reads qconf -sc: name, shortcut, type, relation, requestable, consumable and more.
func parseComplexes(text string) *cell {
	consumables := map[string]complexAttribute{}
	var required []complexAttribute
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < 6 || f[4] == "NO" {
			continue
		}
		attribute := complexAttribute{name: f[0], consumable: f[5] != "NO", perSlot: f[5] == "YES"}
		if attribute.consumable {
			consumables[f[0]] = attribute
		}
		hasDefault := attribute.consumable && len(f) > 6 && amount(f[6]) > 0
		if slices.Contains([]string{"m_mem_free", "mem_free", "virtual_free", "h_vmem"}, f[0]) && (f[4] == "FORCED" || hasDefault) {
			required = append(required, attribute)
		}
	}
	// Where no memory is counted, mem_free at least keeps a worker off a host that is short of it.
	c := &cell{
		memory: cmp.Or(consumables["m_mem_free"], consumables["mem_free"], consumables["virtual_free"], consumables["h_vmem"],
			complexAttribute{name: "mem_free"}),
		gpus:         cmp.Or(consumables["gpu"], consumables["gpus"], consumables["ngpus"]),
		environments: map[string]string{},
	}
	c.otherMemory = slices.DeleteFunc(required, func(a complexAttribute) bool { return a.name == c.memory.name })
	return c
}

// request returns the options that ask for a worker's cores, memory and GPUs.
func (c *cell) request(w *batch.Submission) ([]string, error) {
	var args []string
	slots := int64(w.Needs.Cores)
	if slots > 1 {
		environment := c.environments[w.Route.Partition]
		if environment == "" {
			return nil, fmt.Errorf("queue %q has no parallel environment with allocation_rule $pe_slots; "+
				"add one, or set the kind's cores to 1",
				w.Route.Partition)
		}
		args = append(args, "-pe", environment, fmt.Sprint(slots))
	}
	share := func(a complexAttribute, amount int64) int64 {
		if a.perSlot {
			return (amount + slots - 1) / slots
		}
		return amount
	}
	for _, resource := range append([]complexAttribute{c.memory}, c.otherMemory...) {
		memory := w.Needs.Memory
		if memory == 0 {
			break
		}
		if resource.name == "h_vmem" {
			// It limits address space, of which a Go program reserves far more than it uses.
			const reserved = 2 << 30
			memory = min(memory+reserved, w.Kind.Memory.Bytes-slots<<20)
		}
		args = append(args, "-l", fmt.Sprintf("%s=%dM", resource.name, share(resource, batch.Megabytes(memory))))
	}
	if w.Needs.GPUs > 0 {
		if c.gpus.name == "" {
			return nil, fmt.Errorf("the cell has no consumable named gpu, gpus or ngpus; add one, or set gpus = 0 for kind %s",
				w.Kind.Name)
		}
		amount := fmt.Sprint(w.Needs.GPUs)
		if c.gpus.perSlot { // each slot asks for a fraction, rounded down so that the sum does not exceed what the host has
			amount = fmt.Sprint(float64(int64(w.Needs.GPUs)*1e6/slots) / 1e6)
		}
		args = append(args, "-l", c.gpus.name+"="+amount)
	}
	return args, nil
}

package gridengine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"forage/job"
	"forage/lrms/internal/batch"
)

// queueInstance is one queue on one host.
type queueInstance struct {
	Name      string      `xml:"name"`
	Type      string      `xml:"qtype"`
	Used      string      `xml:"slots_used"`
	Reserved  string      `xml:"slots_resv"`
	Total     string      `xml:"slots_total"`
	State     string      `xml:"state"`
	Resources []resource  `xml:"resource"`
	Jobs      []listedJob `xml:"job_list"`
}

type resource struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

func lookUp(resources []resource, name string) string {
	for _, r := range resources {
		if r.Name == name {
			return strings.TrimSpace(r.Value)
		}
	}
	return ""
}

// amount reads a number like "1.5G". Small letters are powers of 1000.
func amount(text string) float64 {
	scale := 1.0
	if i := strings.IndexAny(text, "KMGTkmgt"); i >= 0 {
		scale = math.Pow(1024, float64(strings.IndexByte("KMGT", text[i])+1)) *
			math.Pow(1000, float64(strings.IndexByte("kmgt", text[i])+1))
		text = text[:i]
	}
	if n, _ := strconv.ParseFloat(text, 64); n > 0 {
		return min(n*scale, 1<<60)
	}
	return 0
}

func (s *system) Nodes(ctx context.Context) ([]batch.Node, error) {
	c, err := s.readCell(ctx)
	if err != nil {
		return nil, err
	}
	wanted := strings.TrimSuffix("slots,mem_total,h_rt,s_rt,"+c.memory.name+","+c.gpus.name, ",")
	users := batch.Self()
	if c.gpus.name != "" { // only the running jobs of all users show how many GPUs a host has
		users = "*"
	}
	text, err := s.run.Output(ctx, "qstat", "-xml", "-f", "-F", wanted, "-r", "-u", users, "-s", "rs")
	if err != nil {
		return nil, err
	}
	return c.parseNodes(text)
}

func (c *cell) parseNodes(text string) ([]batch.Node, error) {
	l, err := parseListing(text)
	if err != nil {
		return nil, err
	}
	// Grid Engine shows only the GPUs that are still free, so those of running jobs are added back.
	taken := map[string]float64{}
	for _, q := range l.Queues {
		_, host, _ := strings.Cut(q.Name, "@")
		for _, j := range q.Jobs {
			gpus := amount(lookUp(j.Requests, c.gpus.name))
			if c.gpus.perSlot {
				gpus *= float64(batch.Count(j.Slots))
			}
			taken[host] += gpus
		}
	}
	var nodes []batch.Node
	for _, q := range l.Queues {
		if !strings.Contains(q.Type, "B") {
			continue // it takes no batch jobs
		}
		n := c.node(&q, taken)
		if c.environments[n.Partition] == "" {
			nodes = append(nodes, singleSlots(n)...)
		} else {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func (c *cell) node(q *queueInstance, taken map[string]float64) batch.Node {
	queue, host, _ := strings.Cut(q.Name, "@")
	value := func(name string) float64 { return amount(lookUp(q.Resources, name)) }
	// Every state of a queue, such as disabled, unknown or in alarm, closes it to new jobs.
	n := batch.Node{Name: host, Host: host, Partition: queue, Usable: q.State == ""}
	n.Total = job.Resources{
		Cores: batch.Count(q.Total), Memory: int64(value("mem_total")), GPUs: int(math.Round(value(c.gpus.name) + taken[host])),
	}
	n.Idle = job.Resources{
		Cores:  n.Total.Cores - batch.Count(q.Used) - batch.Count(q.Reserved),
		Memory: min(n.Total.Memory, int64(value(c.memory.name))), GPUs: int(value(c.gpus.name)),
	}
	if lookUp(q.Resources, "slots") != "" { // jobs in other queues may have taken slots of the host
		n.Idle.Cores = min(n.Idle.Cores, int(value("slots")))
	}
	hard, soft := clock(lookUp(q.Resources, "h_rt")), clock(lookUp(q.Resources, "s_rt"))
	n.MaxTime = min(cmp.Or(hard, soft), cmp.Or(soft, hard))
	return n
}

// clock reads [DAYS:]HOURS:MINUTES:SECONDS, and gives 0 for "infinity".
func clock(text string) time.Duration {
	if days, rest, _ := strings.Cut(text, ":"); strings.Count(rest, ":") == 2 {
		return batch.Clock(days, rest)
	}
	return batch.Clock("0", text)
}

// singleSlots gives each slot as a node, for a queue in which a job can have only one.
func singleSlots(host batch.Node) []batch.Node {
	const maxSlots = 4096
	nodes := make([]batch.Node, min(host.Total.Cores, maxSlots))
	for i := range nodes {
		n := host
		n.Name = fmt.Sprintf("%s/%d", host.Name, i)
		n.Total, n.Idle = job.Resources{Cores: 1, Memory: host.Total.Memory / int64(len(nodes))}, job.Resources{}
		if i < host.Total.GPUs {
			n.Total.GPUs = 1
		}
		if i < host.Idle.Cores {
			n.Idle = job.Resources{Cores: 1, Memory: host.Idle.Memory / int64(host.Idle.Cores), GPUs: min(1, max(0, host.Idle.GPUs-i))}
		}
		nodes[i] = n
	}
	return nodes
}

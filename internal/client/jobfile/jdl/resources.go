package jdl

import (
	"cmp"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
)

// amountTag matches DIRAC's tags for a number of processors, or of gigabytes of memory.
var amountTag = draft.Pattern(`(?i)^(\d+)(Processors|GB)$`)

// setResource applies an attribute that asks for something of the node. It reports false for any other.
func (r *reader) setResource(key string, e *classad.Expr) (known bool, err error) {
	j, value := r.job, r.text(e)
	counts := map[string]*int{
		"cpunumber": &r.processors, "nodenumber": &r.processors,
		"numberofprocessors": &r.processors, "minnumberofprocessors": &r.processors,
		"smpgranularity": &r.perNode, "hostnumber": &r.hosts, "gpunumber": &j.GPUs,
	}
	switch {
	case counts[key] != nil:
		*counts[key], err = draft.Count(value, 0)
	case draft.OneOf(key, "tags tag requiredtags requiredtag"):
		for _, tag := range r.words(e) {
			err = cmp.Or(err, r.needTag(tag))
		}
	case key == "wholenodes" || key == "wholenode":
		j.WholeNode, err = draft.Truth(value)
	case key == "gpumodel":
		j.GPUType, r.needsGPU = value, value != ""
	case key == "maxram" || key == "minram":
		err = r.needMemory(e, value)
	case key == "softwarepackages":
		for _, name := range r.words(e) {
			j.Need(draft.Software(name))
		}
	default:
		return false, nil
	}
	return true, err
}

// words returns the items of a list, which DIRAC also writes as one text with commas.
func (r *reader) words(e *classad.Expr) (words []string) {
	for _, item := range e.Items() {
		words = append(words, strings.FieldsFunc(r.text(item), func(c rune) bool { return c == ',' || c == ';' || c == ' ' })...)
	}
	return words
}

// needTag asks for what one of DIRAC's tags stands for. DIRAC runs a job only where all its tags are offered.
func (r *reader) needTag(tag string) error {
	j, amount := r.job, amountTag().FindStringSubmatch(tag)
	switch name := strings.ToLower(tag); {
	case name == "gpu" || name == "nvidiagpu":
		r.needsGPU = true
	case name == "wholenode":
		j.WholeNode = true
	case name == "multiprocessor":
		r.leastProcessors = max(r.leastProcessors, 2)
	case name == "singleprocessor":
	case amount == nil:
		j.Need(draft.Software(tag))
	case strings.HasSuffix(name, "gb"):
		size, err := draft.Size(amount[1], 1<<30)
		j.Memory = max(j.Memory, size)
		return err
	default:
		count, err := draft.Count(amount[1], 1)
		r.leastProcessors = max(r.leastProcessors, count)
		return err
	}
	return nil
}

// needMemory reads an amount that older versions of DIRAC count in GB, and newer ones in MB.
func (r *reader) needMemory(e *classad.Expr, value string) error {
	const mostGigabytes = 255
	size, err := draft.Size(value, draft.MiB)
	if _, isBare := draft.Count(value, 1); isBare == nil && size <= mostGigabytes*draft.MiB {
		size <<= 10
		r.plan.Warn(e.At, "%s is taken for gigabytes, as in older versions of DIRAC; change it with --memory", value)
	}
	r.job.Memory = max(r.job.Memory, size)
	return err
}

// combineResources is called after the last attribute.
func (r *reader) combineResources() {
	j := r.job
	r.processors = max(r.processors, r.leastProcessors)
	if r.perNode > 0 {
		r.hosts = cmp.Or(r.hosts, draft.Spread(r.processors, r.perNode))
	}
	j.Nodes, j.Cores = r.hosts, max(r.perNode, draft.Spread(r.processors, r.hosts))
	if r.needsGPU {
		j.GPUs = max(j.GPUs, 1)
	}
}

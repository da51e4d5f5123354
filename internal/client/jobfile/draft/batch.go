package draft

import (
	"cmp"
	"strconv"
	"strings"

	"forage/job"
)

// GPUs reads [TYPE:]N, or a type alone, which means one GPU.
func GPUs(text string) (count int, gpuType string, err error) {
	gpuType, number, found := strings.Cut(text, ":")
	if _, err := strconv.ParseFloat(text, 64); err == nil || text == "" {
		gpuType, number = "", text
	} else if !found {
		number = "1"
	}
	if count, err = Count(number, 0); count == 0 {
		gpuType = ""
	}
	return count, gpuType, err
}

// AddRoute adds a part of a route that a job file gives. A value that is no name, such as a template's blank, is ignored.
func (p *Plan) AddRoute(j *Job, at Place, setting string, part job.Route) {
	if part.Validate() != nil {
		p.Ignore(at, setting)
		return
	}
	r := &j.Route
	r.Partition, r.Account, r.QOS = cmp.Or(part.Partition, r.Partition), cmp.Or(part.Account, r.Account), cmp.Or(part.QOS, r.QOS)
}

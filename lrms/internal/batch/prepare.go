package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"forage/job"
	"forage/lrms"
)

// prepare checks a request, and keeps its worker to the nodes of its kind.
func (d *Driver) prepare(ctx context.Context, request lrms.Request) (*Submission, error) {
	if err := checkRequest(&request); err != nil {
		return nil, err
	}
	l, surveyErr := d.layout.Load(), error(nil)
	if l.machines == nil {
		_, surveyErr = d.surveyNodes(ctx)
		l = d.layout.Load()
	}
	i := slices.IndexFunc(l.kinds, func(k placedKind) bool { return k.Name == request.Kind && len(l.routes(&k)) > 0 })
	if i < 0 {
		return nil, fmt.Errorf("the settings have no kind of node named %q", request.Kind)
	}
	k := &l.kinds[i]
	if surveyErr != nil && k.Hosts != "" {
		return nil, surveyErr
	}
	if request.Route == (job.Route{}) {
		first := l.routes(k)[0]
		request.Route, request.Limit = first.Route, tighter(request.Limit, tighter(request.Needs.Time+lrms.Margin, first.MaxTime))
	}
	request.Limit = tighter(cmp.Or(request.Limit, request.Needs.Time+lrms.Margin), k.MaxTime.Duration)
	if err := k.checkSize(&request, k.count(l.machines != nil)); err != nil {
		return nil, &lrms.RefusalError{Cause: err, Refusal: lrms.RefusedRequest}
	}
	allowed := k.hostsIn(request.Route.Partition, request.Avoid)
	request.Avoid = slices.Concat(request.Avoid, l.outside(k, request.Route.Partition))
	request.Command = slices.Concat([]string{cmp.Or(k.Program, request.Command[0])}, request.Command[1:])
	return &Submission{
		Request: request, Name: d.prefix + request.Tag, Kind: k.KindSettings, Allowed: allowed,
		Options: slices.Concat(d.settings.Options, k.Options),
	}, nil
}

func checkRequest(r *lrms.Request) error {
	switch needs := r.Needs; {
	case !validTag(r.Tag):
		return fmt.Errorf("%q is not a worker's tag", r.Tag)
	case len(r.Command) == 0 || !filepath.IsAbs(r.Command[0]):
		return errors.New("a worker's command must start with an absolute path")
	case slices.ContainsFunc(r.Avoid, func(node string) bool { return !lrms.IsNodeName(node) }):
		return fmt.Errorf("%q are not all names of nodes", r.Avoid)
	case needs.Cores < 1 || needs.Nodes < 1 || needs.Time <= 0 || !needs.Covers(job.Resources{}):
		return errors.New("a worker needs at least one core, one node and some time")
	}
	return cmp.Or(r.Route.Validate(), checkAccountName(r.Account))
}

// checkSize refuses a request that no node could run. Batch systems accept many such jobs, and keep them pending for ever. It
// takes the disk out of a request for nodes whose disk is not known.
func (k *placedKind) checkSize(r *lrms.Request, nodes int) error {
	if k.Disk.Bytes == 0 {
		r.Needs.Disk = 0
	}
	switch {
	case !k.Node().Covers(r.Needs.Resources):
		return fmt.Errorf("a node of kind %s is too small for the worker: it has %d cores, %s of memory, %s of disk and %d GPUs",
			k.Name, k.Cores, k.Memory, k.Disk, k.GPUs)
	case r.Needs.Nodes > k.span(nodes):
		return fmt.Errorf("a worker of kind %s cannot hold %d nodes: the most is %d", k.Name, r.Needs.Nodes, k.span(nodes))
	case r.Needs.Time > r.Limit:
		return fmt.Errorf("a worker of kind %s cannot run for %s: the limit is %s",
			k.Name, job.FormatDuration(r.Needs.Time), job.FormatDuration(r.Limit))
	}
	return nil
}

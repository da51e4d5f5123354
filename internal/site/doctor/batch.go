package doctor

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"forage/internal/site/config"
	"forage/internal/task/account"
	"forage/lrms"
)

const (
	noBatch   = "the driver is local"
	mendBatch = "make the batch system's commands work for the peer's account, through its PATH or batch.env"
)

func checkBatch(ctx context.Context, settings *config.Config, driver lrms.Cluster) finding {
	kinds, err := driver.Capacity(ctx)
	if err != nil {
		return failed("cannot ask which nodes are idle: "+err.Error(), mendBatch)
	}
	workers, err := driver.List(ctx)
	if err != nil {
		return failed("cannot list the site's batch jobs: "+err.Error(), mendBatch)
	}
	user := cmp.Or(settings.GuestSubmitter(), account.UserName(os.Getuid()))
	if err := driver.CheckAccount(ctx, user); err != nil {
		return refused(user, err)
	}
	if refusals := driver.CheckRoutes(ctx, settings.GuestSubmitter()); len(refusals) > 0 {
		return failed(strings.Join(refusals, "; "), "mend the account or the QOS in [batch], or take the partition out of its kinds")
	}
	if drift := driver.Drift(); len(drift) > 0 {
		return warned(strings.Join(drift, "; "), "run `forage nodes --detect`, or edit [[batch.kind]] in config.toml")
	}
	if !settings.Batch.KeepGPUNodes && settings.Batch.Seen.Hosts == "" &&
		slices.ContainsFunc(kinds, func(k lrms.Kind) bool { return k.Node.GPUs > 0 }) {
		return warned("tasks without GPUs can fill the GPU nodes", "set keep_gpu_nodes = true in [batch], as new sites do")
	}
	var nodes, free float64
	for _, kind := range kinds {
		for _, v := range kind.Vacancies { // a node with two types of GPU is in two kinds
			nodes, free = nodes+1/float64(max(v.Kinds, 1)), free+float64(v.Cores)/float64(max(v.Kinds, 1))
		}
	}
	if !slices.ContainsFunc(kinds, func(k lrms.Kind) bool { return len(k.Idle) > 0 }) {
		return warned(settings.Driver+" answers, but has no usable node with anything idle",
			"if its nodes are up and not all busy, compare them with [[batch.kind]] in config.toml")
	}
	return fine("%s answers; idle cores: %.0f, usable nodes: %.0f, batch jobs of this site: %d",
		settings.Driver, free, nodes, len(workers))
}

// refused reports that the batch system cannot be used as an account. A driver's error ends with its advice, after
// a semicolon, and that becomes the fix. If the advice is a sudoers rule, the group of the site's users is added
// to it.
func refused(account string, err error) finding {
	text := err.Error()
	end := strings.LastIndex(text, "; ")
	if end < 0 {
		return failed(text, mendBatch)
	}
	return failed(text[:end], strings.Replace(text[end+2:], "ALL=("+account+")", "ALL=(%forage-users, "+account+")", 1))
}

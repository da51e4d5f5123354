package script

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// idPattern keeps an ID from reading as an option or as several words.
var idPattern = batch.Pattern(`^\w[\w.;:@\[\]-]{0,255}$`)

func unreadable(command, text, want string) error {
	return fmt.Errorf("the %s command printed %.200q; it must print %s", command, strings.TrimSpace(text), want)
}

func parseQueue(text string) ([]batch.Entry, error) {
	var entries []batch.Entry
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) == 0 {
			continue
		}
		if len(f) < 4 || !idPattern().MatchString(f[1]) {
			return nil, unreadable("list", line, "lines of NAME ID OWNER STATE [REASON]")
		}
		e := batch.Entry{Name: f[0], Owner: f[2], Parked: f[3] == "held"}
		e.Worker = interpret(f[3], strings.Join(f[4:], " "))
		e.ID = f[1]
		entries = append(entries, e)
	}
	return entries, nil
}

func interpret(state, reason string) lrms.Worker {
	ended := func(cause lrms.Cause, plain string) lrms.Worker {
		return lrms.Worker{State: lrms.Ended, Cause: cause, Reason: strings.TrimSuffix(plain+": "+reason, ": ")}
	}
	switch state {
	case "queued":
		return lrms.Worker{State: lrms.Queued, Reason: reason}
	case "running":
		return lrms.Worker{State: lrms.Running, Reason: reason}
	case "exited":
		return ended(lrms.Exited, "the worker exited")
	case "evicted":
		return ended(lrms.Evicted, "the batch system ended the worker")
	case "failed":
		return ended(lrms.Failed, "the worker failed")
	case "held":
		w := ended(lrms.Failed, "the batch system holds the worker")
		w.Refusal = lrms.RefusedRequest
		return w
	}
	return lrms.Worker{State: lrms.Queued, Reason: "the list command reports the unknown state " + state}
}

func parseNodes(text string) ([]batch.Node, error) {
	var nodes []batch.Node
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		n, err := parseNode(line)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func parseNode(line string) (batch.Node, error) {
	n := batch.Node{}
	var state, features string
	texts := map[string]*string{
		"name": &n.Name, "partition": &n.Partition, "state": &state, "gpu_model": &n.GPUModel, "features": &features,
	}
	numbers := map[string]int{
		"cores": 0, "memory_mb": 0, "disk_mb": 0, "gpus": 0,
		"used_cores": 0, "used_memory_mb": 0, "used_gpus": 0, "max_seconds": 0, "max_nodes": 0,
		"min_nodes": 0, "whole_nodes": 0, "core_step": 0, "max_memory_mb_per_core": 0,
		"gpu_memory_mb": 0, "free_seconds": 0, "default": 0,
	}
	for _, word := range strings.Fields(line) {
		key, value, _ := strings.Cut(word, "=")
		if text := texts[key]; text != nil {
			*text = value
			continue
		}
		number, err := strconv.ParseUint(value, 10, 31)
		if _, known := numbers[key]; !known || err != nil {
			return n, unreadable("capacity", word, "only the keys that docs/script-driver.md lists, with whole numbers for amounts")
		}
		numbers[key] = int(number)
	}
	if n.Name == "" || state != "up" && state != "down" {
		return n, unreadable("capacity", line, "name=NODE, and state=up or state=down, on each line")
	}
	n.Usable, n.Features = state == "up", strings.FieldsFunc(features, func(r rune) bool { return r == ',' })
	n.Total = job.Resources{
		Cores: numbers["cores"], Memory: int64(numbers["memory_mb"]) << 20,
		Disk: int64(numbers["disk_mb"]) << 20, GPUs: numbers["gpus"],
	}
	n.Idle = n.Total.Minus(job.Resources{
		Cores: numbers["used_cores"], Memory: int64(numbers["used_memory_mb"]) << 20, GPUs: numbers["used_gpus"],
	})
	n.MaxTime, n.MaxNodes = time.Duration(numbers["max_seconds"])*time.Second, cmp.Or(numbers["max_nodes"], 1)
	n.MinNodes, n.WholeNodes, n.CoreStep = numbers["min_nodes"], numbers["whole_nodes"] > 0, numbers["core_step"]
	n.MemoryPerCore, n.GPUMemory = int64(numbers["max_memory_mb_per_core"])<<20, int64(numbers["gpu_memory_mb"])<<20
	n.FreeFor, n.Default = time.Duration(numbers["free_seconds"])*time.Second, numbers["default"] > 0
	return n, nil
}

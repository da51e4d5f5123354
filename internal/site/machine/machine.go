// Package machine finds out what this machine has for tasks.
//
// Detect reads the cores, memory, GPUs and attributes from /proc and /sys, within the limits of this process's
// cgroup. The functions that read take a file system, so that tests can describe another machine.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/expr"
	"forage/internal/gpumodel"
	"forage/internal/task/gpu"
	"forage/job"
)

// Machine is what one machine can lend.
type Machine struct {
	job.Resources
	Attributes expr.Attributes
}

// Detect describes this machine, as far as this process may use it. It does not set Disk, which FreeDisk measures.
// Every attribute is present, and is empty if it is unknown.
func Detect() Machine {
	m, found := describe(os.DirFS("/"), runtime.NumCPU()), gpu.Find()
	if found.Vendor == gpu.NVIDIA { // only its own program tells the memory
		queried := queryGPUs()
		if len(queried) > 0 && (len(found.GPUs) == 0 || found.GPUs[0].Model == "") {
			found.GPUs = queried
		}
		for i := range found.GPUs {
			if j := slices.IndexFunc(queried, func(g gpu.GPU) bool { return g.UUID == found.GPUs[i].UUID }); j >= 0 {
				found.GPUs[i].Memory = queried[j].Memory
			}
		}
	}
	m.setGPUs(found.Chosen(os.LookupEnv))
	return m
}

// setGPUs describes the GPUs by the one with the least memory, since a task may be given any of them.
func (m *Machine) setGPUs(gpus []gpu.GPU) {
	if len(gpus) == 0 {
		return
	}
	memory := func(g gpu.GPU) int64 { return cmp.Or(gpumodel.Nominal(g.Memory), gpumodel.Memory(g.Model)) }
	least := slices.MinFunc(gpus, func(a, b gpu.GPU) int { return cmp.Compare(memory(a), memory(b)) })
	m.GPUs = len(gpus)
	m.Attributes[job.GPUModelAttribute], m.Attributes[job.GPUMemoryAttribute] = expr.Text(least.Model), expr.Number(memory(least))
}

// FreeDisk returns the bytes that an ordinary user can still write below path.
func FreeDisk(path string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, fmt.Errorf("measure the free space of %s: %w", path, err)
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name) // what is missing stays unknown
	return strings.TrimSpace(string(data))
}

// value returns what follows the first "key:" in text.
func value(text, key string) string {
	for line := range strings.Lines(text) {
		if name, rest, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == key {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}

func describe(root fs.FS, cores int) Machine {
	cpu := read(root, "proc/cpuinfo")
	flags := strings.Fields(cmp.Or(value(cpu, "flags"), value(cpu, "Features")))
	slices.Sort(flags)
	kib, _ := strconv.ParseInt(strings.TrimSuffix(value(read(root, "proc/meminfo"), "MemTotal"), " kB"), 10, 64)
	return Machine{
		Resources: withinCgroup(root, job.Resources{Cores: cores, Memory: kib << 10}),
		Attributes: expr.Attributes{
			"os":                  expr.Text(runtime.GOOS),
			"arch":                expr.Text(runtime.GOARCH),
			"kernel":              expr.Text(read(root, "proc/sys/kernel/osrelease")),
			"cpu_model":           expr.Text(cmp.Or(value(cpu, "model name"), value(cpu, "cpu"), value(cpu, "CPU part"))),
			"cpu_vendor":          expr.Text(cmp.Or(value(cpu, "vendor_id"), value(cpu, "CPU implementer"))),
			"cpu_flags":           expr.List(flags),
			job.GPUModelAttribute: expr.Text(""), job.GPUMemoryAttribute: expr.Number(0),
		},
	}
}

// withinCgroup applies the limits of a container or a service, under cgroup v2.
func withinCgroup(root fs.FS, r job.Resources) job.Resources {
	group := path.Join("/", strings.TrimPrefix(value(read(root, "proc/self/cgroup"), "0"), ":"))
	for ; ; group = path.Dir(group) {
		dir := path.Join("sys/fs/cgroup", group)
		if limit, err := strconv.ParseInt(read(root, dir+"/memory.max"), 10, 64); err == nil {
			r.Memory = min(r.Memory, limit)
		}
		var quota, period int
		if _, err := fmt.Sscan(read(root, dir+"/cpu.max"), &quota, &period); err == nil && period > 0 {
			r.Cores = min(r.Cores, max(1, quota/period))
		}
		if group == "/" {
			return r
		}
	}
}

// queryGPUs asks nvidia-smi, for machines on which /proc shows no GPU.
func queryGPUs() []gpu.GPU {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, "nvidia-smi",
		"--query-gpu=uuid,name,memory.total", "--format=csv,noheader,nounits").Output()
	if err != nil {
		return nil
	}
	var gpus []gpu.GPU
	for line := range strings.Lines(string(output)) {
		if uuid, rest, ok := strings.Cut(line, ","); ok {
			model, memory, _ := strings.Cut(rest, ",")
			mebibytes, _ := strconv.ParseUint(strings.TrimSpace(memory), 10, 31)
			gpus = append(gpus, gpu.GPU{Model: strings.TrimSpace(model), UUID: uuid, Memory: int64(mebibytes) << 20})
		}
	}
	return gpus
}

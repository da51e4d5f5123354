// Package gpu finds a machine's GPUs, and says which devices and variables give a task some of them and no others.
//
// It knows NVIDIA's, AMD's and Intel's. Find reads /proc, /sys and /dev through a file system, so that tests can
// describe another machine. Machine.Grant (grant.go) only computes. The package has no state.
package gpu

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Vendor is the maker of a machine's GPUs.
type Vendor uint8

// A machine on which no GPU is found is taken to have NVIDIA's, if its admin says that it has any.
const (
	NVIDIA Vendor = iota
	AMD
	Intel
)

// GPU is one device.
type GPU struct {
	Model, UUID string
	// Device is the path that only a task with this GPU may open.
	Device string
	// Memory is in bytes, and 0 if the kernel does not tell.
	Memory int64
}

// Machine has the GPUs of one vendor that this process can open, in the order in which the vendor's runtime numbers them.
type Machine struct {
	Vendor Vendor
	GPUs   []GPU
	// Shared are the devices that a task needs with any of the GPUs.
	Shared []string
	// Slices are the further devices that a slice of a GPU needs, which NVIDIA calls MIG.
	Slices []string
}

// Find describes this machine. A batch system that confines devices leaves only the job's own GPUs open.
func Find() Machine {
	return find(os.DirFS("/"), func(device string) bool { return unix.Access(device, unix.R_OK|unix.W_OK) == nil })
}

// find prefers the vendors in their order, since a site counts only one kind of GPU for each node.
func find(root fs.FS, opens func(device string) bool) Machine {
	const amdID, intelID = "0x1002", "0x8086"
	candidates := []Machine{
		{
			Vendor: NVIDIA, GPUs: nvidiaGPUs(root), Slices: existing(root, "dev/nvidia-caps/*"),
			Shared: existing(root, "dev/nvidiactl", "dev/nvidia-uvm*", "dev/nvidia-modeset", "dev/dxg"),
		},
		{Vendor: AMD, GPUs: renderingGPUs(root, amdID), Shared: existing(root, "dev/kfd")},
		{Vendor: Intel, GPUs: renderingGPUs(root, intelID)},
	}
	for _, m := range candidates {
		m.GPUs = slices.DeleteFunc(m.GPUs, func(g GPU) bool { return !opens(g.Device) })
		if len(m.GPUs) > 0 && (m.Vendor != AMD || len(m.Shared) > 0) { // without /dev/kfd, an AMD card only draws
			return m
		}
	}
	return Machine{Shared: candidates[NVIDIA].Shared} // under WSL, /dev/dxg stands for all GPUs
}

// existing returns the absolute paths that match any of the patterns.
func existing(root fs.FS, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(root, pattern)
		for _, name := range names {
			paths = append(paths, "/"+name)
		}
	}
	return paths
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, strings.TrimPrefix(name, "/")) // what is missing stays unknown
	return strings.TrimSpace(string(data))
}

// nvidiaGPUs lists them by their place on the PCI bus. Where /proc does not tell, it lists them by their devices' numbers.
func nvidiaGPUs(root fs.FS) (gpus []GPU) {
	devices := existing(root, "dev/nvidia[0-9]", "dev/nvidia[0-9][0-9]")
	described := existing(root, "proc/driver/nvidia/gpus/*/information")
	for _, name := range described {
		facts := map[string]string{}
		for line := range strings.Lines(read(root, name)) {
			key, value, _ := strings.Cut(line, ":")
			facts[key] = strings.TrimSpace(value)
		}
		// A container is told of all the host's GPUs, but has devices only for its own.
		if device := "/dev/nvidia" + facts["Device Minor"]; slices.Contains(devices, device) {
			gpus = append(gpus, GPU{Model: facts["Model"], UUID: facts["GPU UUID"], Device: device})
		}
	}
	if len(described) == 0 {
		for _, device := range devices {
			gpus = append(gpus, GPU{Device: device})
		}
	}
	return gpus
}

// renderingGPUs lists a vendor's GPUs that have a render node.
func renderingGPUs(root fs.FS, vendorID string) (gpus []GPU) {
	// Intel's graphics inside a processor always have this place. They drive a screen, and are not meant to be lent.
	const builtIn = "PCI_SLOT_NAME=0000:00:02.0"
	for _, device := range existing(root, "dev/dri/renderD*") {
		card := path.Join("sys/class/drm", path.Base(device), "device")
		if read(root, card+"/vendor") == vendorID && !strings.Contains(read(root, card+"/uevent"), builtIn) {
			model := cmp.Or(read(root, card+"/product_name"), vendorID+":"+read(root, card+"/device"))
			memory, _ := strconv.ParseInt(read(root, card+"/mem_info_vram_total"), 10, 50)
			gpus = append(gpus, GPU{model, "GPU-" + read(root, card+"/unique_id"), device, memory})
		}
	}
	return gpus
}

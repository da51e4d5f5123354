package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func files(pairs ...string) fstest.MapFS {
	root := fstest.MapFS{}
	for pair := range slices.Chunk(pairs, 2) {
		root[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return root
}

// nvidia's devices are numbered against the order of the bus, as they often are. The last GPU has no device here.
var nvidia = files(
	"proc/driver/nvidia/gpus/0000:1a:00.0/information", "Model: \t A100\nGPU UUID: \t GPU-aaaa\nDevice Minor: \t 2\n",
	"proc/driver/nvidia/gpus/0000:3b:00.0/information", "Model: \t A100\nGPU UUID: \t GPU-bbbb\nDevice Minor: \t 0\n",
	"proc/driver/nvidia/gpus/0000:5c:00.0/information", "Model: \t H100\nGPU UUID: \t GPU-cccc\nDevice Minor: \t 1\n",
	"proc/driver/nvidia/gpus/0000:7d:00.0/information", "Model: \t H100\nGPU UUID: \t GPU-dddd\nDevice Minor: \t 3\n",
	"dev/nvidia0", "", "dev/nvidia1", "", "dev/nvidia2", "", "dev/nvidiactl", "", "dev/nvidia-caps/cap1", "")

func rendering(vendor string, more ...string) fstest.MapFS {
	return files(append(more,
		"dev/dri/renderD128", "", "sys/class/drm/renderD128/device/vendor", "0x8086\n",
		"sys/class/drm/renderD128/device/uevent", "DRIVER=i915\nPCI_SLOT_NAME=0000:00:02.0\n",
		"dev/dri/renderD129", "", "sys/class/drm/renderD129/device/vendor", vendor,
		"dev/dri/renderD130", "", "sys/class/drm/renderD130/device/vendor", vendor)...)
}

func environment(text string) Lookup {
	return func(name string) (string, bool) {
		for entry := range strings.SplitSeq(text, ";") {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				return value, true
			}
		}
		return "", false
	}
}

func TestGrants(t *testing.T) {
	amd, intel := rendering("0x1002", "dev/kfd", ""), rendering("0x8086")
	standing := func(indexes ...int) Request { return Request{Indexes: indexes, Confined: true} }
	pilot := func(indexes ...int) Request { return Request{Indexes: indexes, InBatchJob: true, Confined: true} }
	for name, c := range map[string]struct {
		root        fstest.MapFS
		closed, env string
		Request
		want string
	}{
		"no GPU":  {nvidia, "", "", standing(), "[] [CUDA=]"},
		"a guest": {nvidia, "", "", standing(2, 1), "[nvidiactl nvidia0 nvidia1] [CUDA=1,0 CUDA_DEVICE_ORDER=PCI_BUS_ID]"},
		"a task that is not confined": {
			nvidia, "", "", Request{Indexes: []int{2}}, "[nvidiactl nvidia1] [CUDA=2 CUDA_DEVICE_ORDER=PCI_BUS_ID]",
		},
		"the admin's choice": {
			nvidia, "", "CUDA=2,GPU-aa", standing(1), "[nvidiactl nvidia2] [CUDA=GPU-aa CUDA_DEVICE_ORDER=PCI_BUS_ID]",
		},
		"more than were chosen": {nvidia, "", "CUDA=2", standing(1), "has no GPU 1"},
		"more than there are":   {nvidia, "", "", standing(3), `none is "3"`},
		"a batch system that confines": {
			nvidia, "nvidia0 nvidia2", "CUDA=0;ROCR=0", pilot(0), "[nvidiactl nvidia1 nvidia-caps/cap1] [CUDA=0 ROCR=0]",
		},
		"one that does not":    {nvidia, "", "CUDA=1;ROCR=1", pilot(0), "[nvidiactl nvidia0] [CUDA=0 ROCR=0]"},
		"its own user":         {nvidia, "", "CUDA=1", Request{Indexes: []int{0}, InBatchJob: true}, "[nvidiactl nvidia0] [CUDA=1]"},
		"one that names UUIDs": {nvidia, "", "CUDA=GPU-cccc", pilot(0), "[nvidiactl nvidia1] [CUDA=GPU-cccc]"},
		"Grid Engine":          {nvidia, "", "SGE_HGR_gpu=gpu0 gpu2", pilot(0, 1), "[nvidiactl nvidia2 nvidia1] [CUDA=0,1]"},
		"one that names none":  {nvidia, "nvidia0 nvidia1", "", pilot(0), "[nvidiactl nvidia2 nvidia-caps/cap1] []"},
		"a whole node for which none is named": {
			nvidia, "", "", Request{Indexes: []int{1}, InBatchJob: true, HasAll: true}, "[nvidiactl nvidia0] [CUDA=1]",
		},
		"a whole node of several types": {
			nvidia, "", "CUDA=0,1,2;SLURM_JOB_GPUS=0,1,2;FORAGE_GPUS_OF_TYPE=2", pilot(0), "[nvidiactl nvidia1] [CUDA=0]",
		},
		"one whose types are not known": {
			nvidia, "", "CUDA=0,1,2;SLURM_JOB_GPUS=0,1,2;FORAGE_GPUS_OF_TYPE=", pilot(0), "srun has not said",
		},
		"a slice": {
			nvidia, "nvidia0", "CUDA=MIG-1", pilot(0), "[nvidiactl nvidia2 nvidia1 nvidia-caps/cap1] [CUDA=MIG-1]",
		},
		"devices that are hidden": {files(), "", "ROCR=1", pilot(0), "[] [ROCR=1]"},
		"a count by the admin":    {files(), "", "", standing(1), "[] [CUDA=1]"},
		"only devices":            {files("dev/nvidia0", "", "dev/nvidia10", ""), "", "CUDA=1", pilot(0), "[nvidia10] [CUDA=0]"},
		"AMD":                     {amd, "", "", standing(1), "[kfd dri/renderD130] [ROCR=0]"},
		"AMD under Slurm":         {amd, "dri/renderD129", "ROCR=0", pilot(0), "[kfd dri/renderD130] [ROCR=0]"},
		"none of AMD's":           {amd, "", "", standing(), "[] [CUDA= ROCR=]"},
		"AMD without its runtime": {rendering("0x1002"), "", "", standing(0), "[] [CUDA=0]"},
		"a tile of Intel's":       {intel, "", "ZE_AFFINITY_MASK=1.1", pilot(0), "[dri/renderD130] [ZE_AFFINITY_MASK=0.1]"},
	} {
		machine := find(c.root, func(device string) bool { return !strings.Contains(c.closed, strings.TrimPrefix(device, "/dev/")) })
		g, err := machine.Grant(c.Request, environment(strings.NewReplacer("CUDA", cudaVariable, "ROCR", rocrVariable).Replace(c.env)))
		got := strings.NewReplacer("/dev/", "", "_VISIBLE_DEVICES", "").Replace(fmt.Sprint(g.Devices, g.Env))
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got != c.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestChosenGPUsAreCountedAsCUDACountsThem(t *testing.T) {
	machine := find(nvidia, func(string) bool { return true })
	for list, want := range map[string]string{
		"": "", "2,0": "H100 A100 ", "0,7,1": "A100 ", "GPU-cc": "H100 ", "MIG-x,MIG-y": "A100 A100 ", "-1": "", "NoDevFiles": "",
	} {
		got := ""
		for _, g := range machine.Chosen(environment(cudaVariable + "=" + list)) {
			got += g.Model + " "
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
	if all := machine.Chosen(environment("")); len(all) != 3 {
		t.Errorf("without a choice there are %v", all)
	}
}

package draft

import (
	"fmt"
	"strconv"
	"strings"
)

// computeCapabilities has patterns for the models of NVIDIA's GPUs, by their compute capability.
var computeCapabilities = [...]struct {
	version float64
	models  string
}{
	{3.5, `k[24]0[a-z]{0,2}`},
	{3.7, `k80`},
	{5.2, `m[46]0|gtx.?9[5-8]0`},
	{6.0, `g?p100`},
	{6.1, `p40?|p[2456]000|gtx.?10[5-8]0|titan.xp`},
	{7.0, `g?v100s?|titan.v`},
	{7.5, `t4|rtx.?20[6-8]0|gtx.?16[56]0|titan.rtx|quadro.rtx`},
	{8.0, `a[18]00|a30`},
	{8.6, `a2|a10g?|a16|a40|(rtx)?a[2456][05]00|rtx.?30[5-9]0`},
	{8.9, `l4|l20|l40s?|rtx.?40[5-9]0|ada`},
	{9.0, `h20|g?h[128]00`},
	{10.0, `g?b[12]00`},
	{10.3, `g?b300`},
	{12.0, `rtx.?50[5-9]0|rtx.pro`},
}

// GPUCapability returns the condition that a node's GPUs have a compute capability which a test accepts. Sites advertise only
// the model, so a GPU of an unknown model never meets it.
func GPUCapability(accepts func(version float64) bool) string {
	var models []string
	for _, known := range computeCapabilities {
		if accepts(known.version) {
			models = append(models, known.models)
		}
	}
	if len(models) == 0 {
		return "false"
	}
	return "gpu_model.matches(" + strconv.Quote(`(?i)(^|[^a-z0-9])(`+strings.Join(models, "|")+`)(ti)?($|[^a-z0-9])`) + ")"
}

// NeedGPUCapability makes a job require GPUs of at least a version like 8.0.
func (j *Job) NeedGPUCapability(text string) error {
	least, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return fmt.Errorf("%q is not a compute capability; write it like 8.0", text)
	}
	j.Require = All(j.Require, GPUCapability(func(version float64) bool { return version >= least }))
	return nil
}

var acceleratorName = Pattern(`(?i)gpu|cuda|nvidia|accel|fpga|^mics?($|number)`)

// IgnoreResource is Ignore for a request that a reader does not know. One for an accelerator is an error, since the job would
// otherwise run without it.
func (p *Plan) IgnoreResource(at Place, setting, name, value string) error {
	if wanted, err := Truth(value); acceleratorName().MatchString(name) && (wanted || err != nil) {
		return fmt.Errorf("%s seems to ask for an accelerator, in a way that is not known here; "+
			"remove it, and use --gpus [TYPE:]N or --require", setting)
	}
	p.Ignore(at, setting)
	return nil
}

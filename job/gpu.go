package job

import (
	"errors"
	"fmt"
	"strings"
)

// ChoosesGPUs is the capability of a lender that heeds a GPUChoice.
const ChoosesGPUs Capabilities = "gpu-choice"

// These attributes describe each GPU of a kind of node. The memory is in bytes, and 0 if it is not known.
const (
	GPUModelAttribute  = "gpu_model"
	GPUMemoryAttribute = "gpu_memory"
)

// GPUChoice says which GPUs a task can use. The zero value takes any.
type GPUChoice struct {
	// GPUType is a model, like "a100", or a slice of one, like "1g.5gb". Each site may spell it differently.
	GPUType string `cbor:"1,keyasint,omitempty" json:"gpu_type,omitempty"`
	// GPUMemory is the least bytes of each GPU.
	GPUMemory int64 `cbor:"2,keyasint,omitempty" json:"gpu_memory_bytes,omitempty"`
}

// validateChoice checks the choice of a task that asks for so many GPUs.
func (c GPUChoice) validateChoice(gpus int) error {
	switch {
	case c.GPUType != "" && (len(c.GPUType) > maxWordBytes || !isWord(strings.ReplaceAll(c.GPUType, " ", "_"))):
		return fmt.Errorf("%.40q cannot name a type of GPU; write it like a100 or 1g.5gb", c.GPUType)
	case c.GPUMemory < 0 || c.GPUMemory > maxBytes:
		return errors.New("the memory of a GPU is out of range; write it like 40G")
	case c != GPUChoice{} && gpus == 0:
		return errors.New("the job chooses GPUs but asks for none; add --gpus 1")
	}
	return nil
}

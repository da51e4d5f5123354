package cores

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Many programs count cores or memory by reading these files, and never ask what they may use.
const (
	OnlineFile  = "/sys/devices/system/cpu/online"
	CPUInfoFile = "/proc/cpuinfo"
	MemInfoFile = "/proc/meminfo"
)

// Online returns the text of OnlineFile for some processors.
func Online(processors []int) string {
	numbers := make([]string, len(processors))
	for i, processor := range processors {
		numbers[i] = strconv.Itoa(processor)
	}
	return strings.Join(numbers, ",") + "\n"
}

// CPUInfo cuts the machine's CPUInfoFile down to some processors.
func CPUInfo(machine string, processors []int) string {
	var kept strings.Builder
	for paragraph := range strings.SplitAfterSeq(machine, "\n\n") {
		var processor int
		if _, err := fmt.Sscanf(paragraph, "processor : %d", &processor); err != nil || slices.Contains(processors, processor) {
			kept.WriteString(paragraph)
		}
	}
	return kept.String()
}

// MemInfo rewrites the machine's MemInfoFile for an empty machine with so many bytes.
func MemInfo(machine string, bytes int64) string {
	var text strings.Builder
	for line := range strings.Lines(machine) {
		name, _, _ := strings.Cut(line, " ")
		switch {
		case slices.Contains([]string{"MemTotal:", "MemFree:", "MemAvailable:", "CommitLimit:"}, name):
			fmt.Fprintf(&text, "%-15s %8d kB\n", name, bytes>>10)
		case strings.HasSuffix(line, " kB\n") && name != "Hugepagesize:":
			fmt.Fprintf(&text, "%-15s %8d kB\n", name, 0)
		default:
			text.WriteString(line)
		}
	}
	return text.String()
}

package lookalike

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/sockets"
)

// This file is for the workers of libraries like Dask and Parsl, which dial back to the program that has submitted them.

// reachVariable has the ports of this machine that jobs may reach, or "auto" for those that a script names and on which its user
// listens.
const reachVariable = "FORAGE_SBATCH_REACH"

// portPlan says which ports lead from a job to this machine, and which from here to the job.
type portPlan struct {
	reach []uint16
	own   []*net.TCPListener
}

func (p *portPlan) apply(j *draft.Job) {
	j.Reach = p.reach
	// Only with a network of its own can a task listen on ports that lead to it from other tasks on its node.
	j.Confined = len(p.own) > 0
}

func (p *portPlan) release() {
	for _, listener := range p.own {
		_ = listener.Close()
	}
}

// planPorts also changes the script, so that it looks for this machine's ports on its own loopback.
func (s *Site) planPorts(script *draft.File) (plan *portPlan, err error) {
	plan, setting := &portPlan{}, os.Getenv(reachVariable)
	switch {
	case setting == "":
		return plan, nil
	case s.InTask || s.Remote:
		return nil, fmt.Errorf("%s leads only to the machine of the site's peer; run this there, and not in a task", reachVariable)
	case setting == "auto":
		plan.reach = slices.DeleteFunc(portsIn(script.Text), func(port uint16) bool { return !isOwnServer(port) })
	default:
		if plan.reach, err = parsePorts(setting); err != nil {
			return nil, err
		}
	}
	lines, names := strings.Split(script.Text, "\n"), localNames()
	for i := range lines {
		named := slices.DeleteFunc(portsIn(lines[i]), func(port uint16) bool { return !slices.Contains(plan.reach, port) })
		for _, port := range named {
			if err := checkLoopback(port); err != nil {
				return nil, err
			}
		}
		if len(named) > 0 {
			if lines[i], err = plan.addDaskPorts(toLoopback(lines[i], names), named[0]); err != nil {
				plan.release()
				return nil, err
			}
		}
	}
	if text := strings.Join(lines, "\n"); text != script.Text {
		script.Text, script.Converted = text, true
	}
	return plan, nil
}

func parsePorts(list string) (ports []uint16, err error) {
	for text := range strings.SplitSeq(list, ",") {
		port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("%s=%.40s names no ports; set it to auto, or to some like 8786,8787", reachVariable, list)
		}
		ports = append(ports, uint16(port))
	}
	return slices.Compact(slices.Sorted(slices.Values(ports))), nil
}

var portMention = draft.Pattern(`(?i)(?:[\w\]]:|port[= ]+)(\d{4,5})\b`)

// portsIn lists the numbers in a text that are written as ports are.
func portsIn(text string) (ports []uint16) {
	for _, found := range portMention().FindAllStringSubmatch(text, -1) {
		if port, err := strconv.ParseUint(found[1], 10, 16); err == nil {
			ports = append(ports, uint16(port))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ports)))
}

func isOwnServer(port uint16) bool {
	listeners, _ := sockets.Listeners(sockets.Self, port) // a table that cannot be read has none
	return len(listeners) > 0 && !hasStranger(listeners)
}

func hasStranger(listeners []sockets.TCP) bool {
	return slices.ContainsFunc(listeners, func(s sockets.TCP) bool { return s.UID != os.Getuid() })
}

// checkLoopback refuses a server that the site's peer could not connect to.
func checkLoopback(port uint16) error {
	listeners, _ := sockets.Listeners(sockets.Self, port) // the server may yet start
	if len(listeners) == 0 || slices.ContainsFunc(listeners, func(s sockets.TCP) bool {
		return s.Local.Addr().IsUnspecified() || s.Local.Addr().IsLoopback()
	}) {
		return nil
	}
	return errors.New("the server at " + listeners[0].Local.String() + " does not listen on loopback, where jobs can reach it; " +
		"give it no interface, or the host 127.0.0.1")
}

// localNames lists this machine's addresses, and its name.
func localNames() (names []string) {
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	addresses, _ := net.InterfaceAddrs() // without them the script stays as it is
	for _, address := range addresses {
		ip, _, _ := strings.Cut(address.String(), "/")
		names = append(names, ip, "["+ip+"]")
	}
	return append(names, host, short)
}

var hostMention = draft.Pattern(`(://|[\s=,])(\[[\da-f:]+\]|[\w.-]+)`)

// toLoopback replaces this machine's names in a line, where they are whole words or come before a port.
func toLoopback(line string, names []string) string {
	var changed strings.Builder
	done := 0
	for _, at := range hostMention().FindAllStringSubmatchIndex(line, -1) {
		from, to := at[4], at[5]
		if slices.Contains(names, line[from:to]) && (to == len(line) || strings.ContainsAny(line[to:to+1], ":, \t\"'")) {
			changed.WriteString(line[done:from] + "127.0.0.1")
			done = to
		}
	}
	return changed.String() + line[done:]
}

package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Gang makes the tasks of an array start together, and start again together if one of them is lost.
type Gang struct {
	Together bool `cbor:"1,keyasint,omitempty" json:"together,omitempty"`
	// Port, if set, is the one on which each task listens for the others. It needs Together.
	Port uint16 `cbor:"2,keyasint,omitempty" json:"port,omitempty"`
	// Seniority is the same at every lender, and the gang with the lower one goes first. The home sets it to the time of
	// the submit. It is only ever compared with another, so a wrong clock shifts the order and harms nothing.
	Seniority int64 `cbor:"3,keyasint,omitempty" json:"-"`
}

const (
	// RunsGangs is the capability of a node that starts a task on its home's word, and stops it when its home falls silent.
	RunsGangs Capabilities = "gangs"
	// LinksGangs is the capability of a node that gives each task a network of its own, so that all can listen on one port.
	LinksGangs Capabilities = "gang-ports"
)

// The home gives these variables to each task of a gang that has a Port.
const (
	// PeersVariable lists, in the order of the array and with commas, a HOST:PORT that leads to each task's Port.
	PeersVariable = "FORAGE_PEERS"
	// PeerVariable is the task's own place in that list, from 0.
	PeerVariable = "FORAGE_PEER"
)

const (
	// MaxGangTasks is the most tasks that can start together.
	MaxGangTasks = 256
	// maxGangBytes lets all tasks of a gang go to one lender in one message.
	maxGangBytes  = 4 << 20
	firstPeerPort = 20_000
)

// PeerPorts lists, in the order of the array, the port of its own loopback at which a task of a gang finds each task.
func (s *Spec) PeerPorts() (ports []uint16) {
	for port := uint16(firstPeerPort); s.Port > 0 && len(ports) < min(s.Array.Count(), maxReach); port++ {
		if port != s.Port && !slices.Contains(s.Reach, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// linkToPeers leads a task's peer ports to its home, which carries each connection on to the other task.
func (s *Spec) linkToPeers(task *Task, position int) {
	ports := s.PeerPorts()
	addresses := make([]string, len(ports))
	for i, port := range ports {
		addresses[i] = fmt.Sprint("127.0.0.1:", port)
	}
	task.Reach = slices.Concat(task.Reach, ports)
	task.Env = append(task.Env, PeersVariable+"="+strings.Join(addresses, ","), PeerVariable+"="+strconv.Itoa(position))
}

func (s *Spec) validateGang() error {
	switch tasks := s.Array.Count(); {
	case !s.Together && s.Port > 0:
		return errors.New("a port is for tasks that start together; add --together")
	case !s.Together:
		return nil
	case tasks > MaxGangTasks:
		return fmt.Errorf("%d tasks are to start together and the limit is %d; give fewer tasks more cores", tasks, MaxGangTasks)
	case s.Port > 0 && tasks+len(s.Reach) > maxReach:
		return fmt.Errorf("%d tasks are to reach each other and the limit is %d; give fewer tasks more cores",
			tasks, maxReach-len(s.Reach))
	case s.AtOnce > 0 && s.AtOnce < tasks:
		return errors.New("tasks that start together cannot be limited to a few at once; drop one of the two")
	case s.Nodes > 1:
		return errors.New("each task of a gang has one node; give --together more tasks, or run MPI with --nodes alone")
	case s.MaxMemory > 0 || s.Pauses:
		return errors.New("tasks that start together can neither grow nor pause; drop --max-memory, and give --memory")
	case s.Port > 0 && s.InPlace:
		return errors.New("tasks with a port are confined, and so cannot run in place; drop --in-place, or mount what they need")
	}
	bytes := 0
	for position := range s.Array.Count() {
		task := s.Task(s.Array.Index(position))
		bytes += task.Size()
	}
	if bytes > maxGangBytes {
		return fmt.Errorf("the commands, variables and names of inputs of the gang's tasks take %s and the limit is %s; "+
			"put some in a file", FormatBytes(int64(bytes)), FormatBytes(maxGangBytes))
	}
	return nil
}

package mesh

import (
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
)

const (
	HelloProtocol = helloProtocol
	JoinProtocol  = joinProtocol
	Version       = protocolVersion
)

type Hello = hello

// NewHost makes a host that skips admission, to play a site that breaks the rules.
func NewHost(key crypto.PrivKey) (host.Host, error) { return newHost(key, nil) }

func (m *Mesh) SetAdmissionTimeout(d time.Duration) { m.tuning.admission = d }

func (m *Mesh) SetVersion(version uint) { m.tuning.version = version }

// RefusalOf is what a site would send to a run of m's site, given m's word that it lives.
func (m *Mesh) RefusalOf(run uint64) (*duplicate, error) {
	sign, err := m.signLife(run)
	return &duplicate{Sign: sign, Address: "somewhere"}, err
}

func (m *Mesh) SetRedial(connections int, probe time.Duration) {
	m.tuning.connections, m.tuning.probe = connections, probe
}

func (m *Mesh) AddUptime(d time.Duration) { m.began = m.began.Add(-d) }

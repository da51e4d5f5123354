package tunnel

import (
	"cmp"
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// bufferBytes is what the stack holds of one flow in each direction. The link is so short that this fills it.
const bufferBytes = 128 << 10

// receiveFrames feeds the stack until the link is closed.
func (t *Tunnel) receiveFrames(link *os.File) {
	var endpoint *channel.Endpoint
	frame, err := awaitFlow(link)
	for size := len(frame); err == nil; size, err = link.Read(frame[:cap(frame)]) {
		if !carriesFlow(frame[:size]) {
			continue
		}
		if endpoint == nil {
			const queuedPackets = 256
			endpoint = channel.New(queuedPackets, MTU, "")
			// The kernel leaves the checksums to a network card, and there is none.
			endpoint.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
			defer t.newStack(endpoint).Destroy()
			go t.sendFrames(endpoint, link)
		}
		payload := buffer.MakeWithData(frame[header.EthernetMinimumSize:size])
		packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: payload})
		endpoint.InjectInbound(header.Ethernet(frame).Type(), packet)
		packet.DecRef()
	}
}

// awaitFlow returns the first frame that carries a flow, in a buffer with room for any other. Most tasks never send one, so it
// holds no buffer while it waits.
func awaitFlow(link *os.File) (frame []byte, err error) {
	raw, err := link.SyscallConn()
	if err != nil {
		return nil, err
	}
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		buffer := make([]byte, header.EthernetMinimumSize+MTU)
		for {
			var size int
			if size, err = unix.Read(int(fd), buffer); err == nil && carriesFlow(buffer[:size]) {
				frame = buffer[:size]
				return true
			} else if err != nil && !errors.Is(err, unix.EINTR) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
	return frame, cmp.Or(waitErr, err)
}

// carriesFlow reports whether a frame holds TCP or UDP. The rest is the kernel's own chatter.
func carriesFlow(frame []byte) bool {
	if len(frame) < header.EthernetMinimumSize+header.IPv4MinimumSize {
		return false
	}
	var protocol tcpip.TransportProtocolNumber
	switch packet := frame[header.EthernetMinimumSize:]; header.Ethernet(frame).Type() {
	case ipv4.ProtocolNumber:
		protocol = header.IPv4(packet).TransportProtocol()
	case ipv6.ProtocolNumber:
		protocol = header.IPv6(packet).TransportProtocol()
	}
	return protocol == tcp.ProtocolNumber || protocol == udp.ProtocolNumber
}

func (t *Tunnel) sendFrames(endpoint *channel.Endpoint, link *os.File) {
	frame := make([]byte, header.EthernetMinimumSize, header.EthernetMinimumSize+MTU)
	for packet := endpoint.ReadContext(t.ctx); packet != nil; packet = endpoint.ReadContext(t.ctx) {
		frame = frame[:header.EthernetMinimumSize]
		header.Ethernet(frame).Encode(&header.EthernetFields{
			SrcAddr: "\x02\x00\x00\x00\x00\x01", DstAddr: tcpip.LinkAddress(TaskMAC), Type: packet.NetworkProtocolNumber,
		})
		for _, part := range packet.AsSlices() {
			frame = append(frame, part...)
		}
		packet.DecRef()
		_, _ = link.Write(frame) // a link may lose a frame
	}
}

// newStack returns a stack that takes every address for its own, and hands each new flow to the tunnel.
func (t *Tunnel) newStack(endpoint *channel.Endpoint) *stack.Stack {
	const card = 1
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	// These calls fail only for an unknown protocol or card, or for a range that is out of order.
	_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true)))
	_ = s.SetTransportProtocolOption(tcp.ProtocolNumber,
		&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: bufferBytes, Max: bufferBytes})
	_ = s.SetTransportProtocolOption(tcp.ProtocolNumber,
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: bufferBytes, Max: bufferBytes})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, bufferBytes, maxFlows, t.onConnect).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(s, t.onFirstDatagram).HandlePacket)
	_ = s.CreateNIC(card, endpoint)
	_ = s.SetPromiscuousMode(card, true)
	_ = s.SetSpoofing(card, true)
	s.SetRouteTable([]tcpip.Route{
		{Destination: header.IPv4EmptySubnet, NIC: card}, {Destination: header.IPv6EmptySubnet, NIC: card},
	})
	return s
}

func destination(id stack.TransportEndpointID) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(id.LocalAddress.AsSlice())
	return netip.AddrPortFrom(addr.Unmap(), id.LocalPort)
}

// onConnect completes the task's handshake only when the real connection stands, so the task sees a failure as one.
func (t *Tunnel) onConnect(request *tcp.ForwarderRequest) {
	accept := func() stream {
		var queue waiter.Queue
		endpoint, err := request.CreateEndpoint(&queue)
		request.Complete(err != nil)
		if err != nil {
			return nil
		}
		return stackStream{gonet.NewTCPConn(&queue, endpoint), endpoint}
	}
	to, refuse := destination(request.ID()), func() { request.Complete(true) }
	if !begin(t.flows, func() { t.relayStream(to, accept, refuse) }) {
		refuse()
	}
}

// stackStream is the stack's end of one of the task's connections.
type stackStream struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
}

func (s stackStream) SetLinger(seconds int) error {
	s.endpoint.SocketOptions().SetLinger(tcpip.LingerOption{Enabled: true, Timeout: time.Duration(seconds) * time.Second})
	return nil
}

// onFirstDatagram runs in receiveFrames, so it leaves all waiting to the flow.
func (t *Tunnel) onFirstDatagram(request *udp.ForwarderRequest) (handled bool) {
	var queue waiter.Queue
	endpoint, err := request.CreateEndpoint(&queue)
	if err != nil {
		return false
	}
	to, task := destination(request.ID()), gonet.NewUDPConn(&queue, endpoint)
	if t.gate.IsNameServer(to) {
		handled = begin(t.questions, func() { t.answerQuestions(to, task) })
	} else {
		handled = begin(t.flows, func() { t.relayDatagrams(to, task) })
	}
	if !handled {
		_ = task.Close()
	}
	return handled
}

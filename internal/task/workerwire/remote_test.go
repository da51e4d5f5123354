package workerwire

import (
	"crypto/ed25519"
	"errors"
	"reflect"
	"testing"
)

func TestAWorkerTrustsOnlyItsSitesKey(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	stranger, _, _ := ed25519.GenerateKey(nil)
	listener, err := Listen("127.0.0.1:0", private)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Write([]byte{1}) // the first write makes the handshake
			_ = conn.Close()
		}
	}()
	conn, err := (&Endpoint{Address: listener.Addr().String(), Key: public}).Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.Close()
	_, err = (&Endpoint{Address: listener.Addr().String(), Key: stranger}).Dial(t.Context())
	if !errors.Is(err, ErrWrongPeer) {
		t.Errorf("dialling a peer with another key gives %v", err)
	}
}

func TestAMachineTokenIsReadOnlyWhole(t *testing.T) {
	peer := Endpoint{Address: "peer:1", Key: []byte("key")}
	token := MachineToken{Machine: "lab", Secret: []byte("secret"), Site: "alpha", Peer: peer}
	text := token.String()
	if got, err := ParseMachineToken(" " + text + "\n"); err != nil || !reflect.DeepEqual(got, token) {
		t.Errorf("got %#v, %v", got, err)
	}
	for _, broken := range []string{"", text[:len(text)-4], text[len(machineTokenPrefix):], MachineToken{}.String()} {
		if _, err := ParseMachineToken(broken); err == nil {
			t.Errorf("%q is accepted", broken)
		}
	}
}

func TestOnlyAJoinedWorkerHasAMachine(t *testing.T) {
	if machine, joined := MachineOf(JoinedID("lab")); machine != "lab" || !joined {
		t.Errorf("got %q, %v", machine, joined)
	}
	if _, joined := MachineOf("w-0123456789"); joined {
		t.Error("a standing worker counts as joined")
	}
}

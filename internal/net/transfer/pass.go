package transfer

import (
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

const (
	passDomain signed.Domain = "forage pass 1\x00"
	// passLifetime also allows for clocks that differ. If they differ by more, the file can still come from its home.
	passLifetime = time.Hour
	maxPasses    = 4
)

// pass is one site's word that another may read a file. It is good at any site that would give the
// file to its signer. The file and the bearer are signed, and are not sent, since both sides know them.
type pass struct {
	Signer    peer.ID `cbor:"1,keyasint"`
	Issued    int64   `cbor:"2,keyasint"` // in Unix seconds
	Signature []byte  `cbor:"3,keyasint"`
}

type passBody struct {
	Bearer peer.ID `cbor:"1,keyasint"`
	CID    string  `cbor:"2,keyasint"`
	Issued int64   `cbor:"3,keyasint"`
}

func (t *Transfer) issue(bearer peer.ID, cid string, now time.Time) (*pass, error) {
	statement, err := signed.New(t.Credentials.Key, passDomain, passBody{bearer, cid, now.Unix()})
	return &pass{Signer: t.Credentials.ID, Issued: now.Unix(), Signature: statement.Signature}, err
}

func (p *pass) valid(bearer peer.ID, cid string) bool {
	statement := signed.Statement{Body: wire.Marshal(passBody{bearer, cid, p.Issued}), Signature: p.Signature}
	return time.Since(time.Unix(p.Issued, 0)).Abs() <= passLifetime && statement.IsBy(p.Signer, passDomain)
}

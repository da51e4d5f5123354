package cli

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/version"
)

func (a *app) version() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print this program's version, and the peer's if that differs"}
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		v := struct {
			Version  string `json:"version"`
			Commit   string `json:"commit,omitempty"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
			Peer     string `json:"peer_version,omitempty"`
		}{Version: version.String(), Commit: version.Commit(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if status, err := a.client().Status(ctx); err == nil {
			v.Peer = status.Version
		}
		return a.Result(v, func() {
			fmt.Fprintf(a.Stdout, "forage %s (%s, %s)\n", v.Version, v.Go, v.Platform)
			if v.Peer != "" && v.Peer != v.Version {
				a.Say("the peer runs version %s; restarting it with this one leaves running tasks alone", v.Peer)
			}
		})
	})
}

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/crypto/bcrypt"
)

// The one account of the servers that StartMinIO and StartRegistry start.
const (
	ServerUser     = "ada-the-owner"
	ServerPassword = "open-sesame-1815"
)

// MinIO is a real S3 server on loopback.
type MinIO struct {
	Endpoint string
	// Client has the server's account.
	Client *minio.Client
}

// StartMinIO starts a server with some empty buckets, which lasts until the test ends.
func StartMinIO(tb testing.TB, buckets ...string) MinIO {
	program, dir, address := Need(tb, "minio"), tb.TempDir(), reserveAddress(tb)
	server := exec.Command(program, "server", "--quiet", "--address", address, "--certs-dir", dir+"/certs", dir+"/data")
	server.Env = []string{
		"HOME=" + dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=1", // which lets it use a small or shared disk
		"MINIO_ROOT_USER=" + ServerUser, "MINIO_ROOT_PASSWORD=" + ServerPassword,
	}
	startServer(tb, server, "http://"+address+"/minio/health/cluster", http.StatusOK)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(ServerUser, ServerPassword, "")})
	for i := 0; i < len(buckets) && err == nil; i++ {
		err = client.MakeBucket(tb.Context(), buckets[i], minio.MakeBucketOptions{})
	}
	if err != nil {
		tb.Fatal(err)
	}
	return MinIO{"http://" + address, client}
}

// StartRegistry starts a real registry of images that asks for a password, and returns its address on loopback.
func StartRegistry(tb testing.TB) (address string) {
	program, dir, address := Need(tb, "docker-registry"), tb.TempDir(), reserveAddress(tb)
	hash, err := bcrypt.GenerateFromPassword([]byte(ServerPassword), bcrypt.MinCost)
	if err != nil {
		tb.Fatal(err)
	}
	for name, text := range map[string]string{
		"passwords": ServerUser + ":" + string(hash) + "\n",
		"config.yml": fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nhttp: {addr: %q}\n"+
			"storage: {filesystem: {rootdirectory: %q}}\nauth: {htpasswd: {realm: test, path: %q}}\n",
			address, dir+"/data", dir+"/passwords"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	startServer(tb, exec.Command(program, "serve", dir+"/config.yml"), "http://"+address+"/v2/", http.StatusUnauthorized)
	return address
}

// reserveAddress returns an address that a server can listen on, and that no other test is given. It works as
// reservePorts does.
func reserveAddress(tb testing.TB) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = syscall.Close(socket) })
	// If one of these fails, the port is 0, and the server is never found.
	_ = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	_ = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := syscall.Getsockname(socket)
	if err != nil {
		tb.Fatal(err)
	}
	return net.JoinHostPort("127.0.0.1", fmt.Sprint(bound.(*syscall.SockaddrInet4).Port))
}

// startServer starts a program, and waits until a URL answers with a status.
func startServer(tb testing.TB, server *exec.Cmd, url string, status int) {
	server.Stdout, server.Stderr = tb.Output(), tb.Output()
	if err := server.Start(); err != nil {
		tb.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(ended)
	}()
	tb.Cleanup(func() {
		_ = server.Process.Kill()
		<-ended
	})
	for giveUp := time.After(patience); ; {
		if response, err := http.Get(url); err == nil && response.Body.Close() == nil && response.StatusCode == status {
			return
		}
		select {
		case <-ended:
			tb.Fatalf("%s has ended", server.Path)
		case <-giveUp:
			tb.Fatalf("%s does not answer", server.Path)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

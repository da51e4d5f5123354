package config

import (
	"errors"
	"net"
	"strconv"
	"strings"

	"forage/internal/site/tomlfile"
)

// CheckListen checks the form of a HOST:PORT address.
func CheckListen(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New(strconv.Quote(address) + " is not HOST:PORT, like 0.0.0.0:4770 or [::1]:4770")
	}
	return nil
}

// CheckAnnounce checks that a HOST:PORT is one that others could dial.
func CheckAnnounce(address string) error {
	host, port, _ := net.SplitHostPort(address)
	namesOneHost := host != "" && !net.ParseIP(host).IsUnspecified() && !strings.ContainsAny(host, "/% ")
	if CheckListen(address) != nil || strings.Trim(port, "0") == "" || !namesOneHost {
		return errors.New(strconv.Quote(address) + " is not a HOST:PORT that other sites could dial, like forage.example.org:4770")
	}
	return nil
}

// AnyPort reports whether a HOST:PORT leaves the port to the kernel.
func AnyPort(address string) bool { return strings.HasSuffix(strings.TrimRight(address, "0"), ":") }

// needAddress requires a HOST:PORT, or nothing.
func needAddress(rules *tomlfile.Rules, key, address string) {
	if address != "" {
		needNoError(rules, key, CheckListen(address))
	}
}

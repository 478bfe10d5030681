package proxy

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Hosts are those that may be reached: each NAME, *.NAME, or either with :PORT. With no port, 80 and 443 are meant.
type Hosts []string

// HostOf returns the entry that allows a URL, or "" if it is not one of HTTP.
func HostOf(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" {
		return ""
	}
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if port == "" {
		return ""
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

func split(entry string) (name string, ports []string) {
	if name, port, err := net.SplitHostPort(entry); err == nil {
		return name, []string{port}
	}
	return entry, []string{"80", "443"}
}

// match reports whether an address may be reached, and whether an entry has its very name.
func (h Hosts) match(address string) (allowed, named bool) {
	host, port, _ := net.SplitHostPort(strings.ToLower(address)) // nothing matches one that is malformed
	host = strings.TrimSuffix(host, ".")
	for _, entry := range h {
		name, ports := split(entry)
		if !slices.Contains(ports, port) {
			continue
		}
		if name == host {
			return true, true
		}
		if suffix, ok := strings.CutPrefix(name, "*"); ok && strings.HasSuffix(host, suffix) {
			allowed = true
		}
	}
	return allowed, false
}

// Loopback maps each address that is to be opened on a sandbox's loopback to the host's that it stands for.
// Programs go there directly, and not through a proxy.
func (h Hosts) Loopback() map[string]string {
	all := map[string]string{}
	for _, entry := range h {
		name, port, err := net.SplitHostPort(entry)
		if name == "localhost" {
			name = "127.0.0.1"
		}
		if ip, _ := netip.ParseAddr(name); err == nil && ip.IsLoopback() {
			all[net.JoinHostPort(name, port)] = entry
		}
	}
	return all
}

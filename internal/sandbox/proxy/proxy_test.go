package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http/httpproxy"
)

func TestHostsMatchWholeNamesAndTheirPorts(t *testing.T) {
	hosts := Hosts{"api.example.com", "*.cdn.example", "db.example:5432", "127.0.0.1"}
	for address, want := range map[string]bool{
		"api.example.com:443": true, "API.example.com.:80": true, "a.b.cdn.example:443": true, "db.example:5432": true,
		"api.example.com:22": false, "api.example.com.evil.example:443": false, "evilapi.example.com:443": false, "cdn.example:443": false,
		"evilcdn.example:443": false, "db.example:443": false, "127.0.0.1:7233": false, "api.example.com": false, "": false,
	} {
		allowed, _ := hosts.match(address)
		require.Equal(t, want, allowed, address)
	}
}

func serve(t *testing.T, p *Proxy) *url.URL {
	port, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	p.Refused = func(address string) string { return "refused " + address }
	p.Serve(ctx, port)
	t.Cleanup(func() {
		stop()
		p.Wait()
	})
	return &url.URL{Scheme: "http", Host: port.Addr().String()}
}

func get(t *testing.T, via *url.URL, address string) string {
	transport := &http.Transport{Proxy: http.ProxyURL(via), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // a test's server
	defer transport.CloseIdleConnections()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	require.NoError(t, err)
	reply, err := transport.RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func TestOnlyListedHostsAreReachedWithOrWithoutTLS(t *testing.T) {
	plain, secure := httptest.NewServer(http.HandlerFunc(hello)), httptest.NewTLSServer(http.HandlerFunc(hello))
	defer plain.Close()
	defer secure.Close()
	open, closed := serve(t, &Proxy{Hosts: Hosts{HostOf(plain.URL), HostOf(secure.URL)}}), serve(t, &Proxy{})
	require.Equal(t, "hello", get(t, open, plain.URL))
	require.Equal(t, "hello", get(t, open, secure.URL))
	require.Equal(t, "refused "+HostOf(plain.URL)+"\n", get(t, closed, plain.URL))
	require.Equal(t, "Forbidden", get(t, closed, secure.URL))

	// This wildcard's names are addresses of the machine itself.
	_, port, _ := net.SplitHostPort(HostOf(plain.URL))
	require.Contains(t, get(t, serve(t, &Proxy{Hosts: Hosts{"*.0.0.1:" + port}}), plain.URL), "refused "+HostOf(plain.URL))
}

func TestItGoesOnThroughTheHostsProxy(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer secure.Close()
	outer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic YW5hOnB3":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect && r.Host == "model.test:443":
			_ = new(Proxy).tunnel(t.Context(), w, nil, HostOf(secure.URL))
		default:
			_, _ = io.WriteString(w, "outer has "+r.URL.String())
		}
	}))
	defer outer.Close()
	address := "http://ana:pw@" + HostOf(outer.URL)
	via := serve(t, &Proxy{Hosts: Hosts{"model.test"}, Upstream: httpproxy.Config{HTTPProxy: address, HTTPSProxy: address}})
	require.Equal(t, "hello", get(t, via, "https://model.test/"))
	require.Equal(t, "outer has http://model.test/x", get(t, via, "http://model.test/x"))
	require.Equal(t, "refused other.test:80\n", get(t, via, "http://other.test/x"))
}

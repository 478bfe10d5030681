// Package proxy is a sandbox's only way out: an HTTP proxy for a list of hosts, and ports that are forwarded.
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/netutil"
)

const (
	// maxConnections, for each port, keeps a sandbox from using up the host's descriptors.
	maxConnections = 256
	dialTimeout    = 30 * time.Second
)

// Proxy serves one sandbox, until the context that it is given ends.
type Proxy struct {
	Hosts Hosts
	// Upstream is the proxy through which the host itself goes, if any.
	Upstream httpproxy.Config
	// Refused is told of each request for another host, and returns what the client is told.
	Refused func(address string) string

	work sync.WaitGroup
}

// Wait returns once the context has ended, and all that was served is closed.
func (p *Proxy) Wait() { p.work.Wait() }

// Forward joins each connection on port to address.
func (p *Proxy) Forward(ctx context.Context, port net.Listener, address string) {
	port = netutil.LimitListener(port, maxConnections)
	context.AfterFunc(ctx, func() { _ = port.Close() })
	p.work.Go(func() {
		for {
			client, err := port.Accept()
			if err != nil {
				return
			}
			p.work.Go(func() {
				defer client.Close()
				if server, err := p.dial(ctx, "tcp", address); err == nil {
					join(ctx, client, client, server)
				}
			})
		}
	})
}

// Serve answers the requests on port.
func (p *Proxy) Serve(ctx context.Context, port net.Listener) {
	upstream, silent := p.Upstream.ProxyFunc(), stdlog.New(io.Discard, "", 0)
	transport := &http.Transport{
		DialContext: p.dial, DisableCompression: true, IdleConnTimeout: time.Minute,
		Proxy: func(r *http.Request) (*url.URL, error) { return upstream(r.URL) },
	}
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	plain := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, FlushInterval: -1, ErrorHandler: fail, ErrorLog: silent}
	server := &http.Server{
		ReadHeaderTimeout: time.Minute, ErrorLog: silent, BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			address := r.URL.Host
			if r.Method != http.MethodConnect {
				address = HostOf(r.URL.String())
			}
			switch allowed, _ := p.Hosts.match(address); {
			case address == "":
				http.Error(w, "this is the sandbox's proxy", http.StatusBadRequest)
			case !allowed:
				http.Error(w, p.Refused(address), http.StatusForbidden)
			case r.Method != http.MethodConnect:
				plain.ServeHTTP(w, r)
			default:
				via, err := upstream(&url.URL{Scheme: "https", Host: address})
				if err == nil {
					err = p.tunnel(ctx, w, via, address)
				}
				if err != nil {
					fail(w, r, err)
				}
			}
		}),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	p.work.Go(func() {
		_ = server.Serve(netutil.LimitListener(port, maxConnections)) // until it is closed
		transport.CloseIdleConnections()
	})
}

// dial does not let a name that only a wildcard allows lead to this machine, or to a cloud's metadata.
func (p *Proxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	d := net.Dialer{Timeout: dialTimeout}
	if allowed, named := p.Hosts.match(address); allowed && !named {
		d.Control = func(_, resolved string, _ syscall.RawConn) error {
			if at, err := netip.ParseAddrPort(resolved); err != nil || !at.Addr().IsGlobalUnicast() {
				return errors.New(p.Refused(address))
			}
			return nil
		}
	}
	return d.DialContext(ctx, network, address)
}

func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, via *url.URL, address string) (err error) {
	var server net.Conn
	if via == nil {
		server, err = p.dial(ctx, "tcp", address)
	} else {
		server, err = connect(ctx, via, address)
	}
	if err != nil {
		return err
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return errors.Join(err, server.Close())
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // join finds a client that has gone
	join(ctx, buffered, client, server)
	return nil
}

// connect opens a tunnel through another proxy.
func connect(ctx context.Context, via *url.URL, address string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch at := HostOf(via.String()); {
	case at == "":
		return nil, fmt.Errorf("the host's proxy is of the kind %s, and a sandbox can go on only through one of HTTP", via.Scheme)
	case via.Scheme == "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", at)
	default:
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", at)
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	ask := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		ask.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	_ = ask.Write(conn) // the read fails too
	rest := bufio.NewReader(conn)
	reply, err := http.ReadResponse(rest, ask) //nolint:bodyclose // the body is the tunnel
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("the host's proxy answers %s", strings.TrimSpace(reply.Status))
	}
	if err != nil {
		return conn, errors.Join(err, conn.Close())
	}
	return readAhead{conn, rest}, nil
}

// readAhead is a connection of which some may have been read into a buffer.
type readAhead struct {
	net.Conn
	from io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.from.Read(p) }

// join copies both ways until the server has finished, and closes it. A client that has finished sending may still read.
func join(ctx context.Context, from io.Reader, client, server net.Conn) {
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = server.Close(), client.Close() })()
	go func() {
		_, _ = io.Copy(server, from)
		if tcp, ok := server.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		} else {
			_ = server.Close()
		}
	}()
	_, _ = io.Copy(client, server)
}

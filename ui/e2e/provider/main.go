//go:build e2e

// Command provider is mockoidc on loopback for the browser tests, with a page on which anyone says who they are.
// It prints its settings as a line of JSON, and serves until its standard input ends.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/oauth2-proxy/mockoidc"
)

const page = `<!doctype html><title>Provider</title><form method="post">
<label>Address <input name="address"></label><label>Groups <input name="groups"></label><button>Continue</button></form>`

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	m, err := mockoidc.NewServer(nil)
	if err != nil {
		return err
	}
	err = m.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == mockoidc.AuthorizationEndpoint {
				if r.Method == http.MethodGet {
					_, _ = io.WriteString(w, page) // the browser has gone
					return
				}
				m.QueueUser(&mockoidc.MockUser{Subject: "1", Email: r.FormValue("address"), EmailVerified: true, Groups: strings.Fields(r.FormValue("groups"))})
			}
			next.ServeHTTP(w, r)
		})
	})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := m.Start(listener, nil); err != nil {
		return err
	}
	// To a browser, that is another site than the host's 127.0.0.1, as a real provider is.
	m.Server.Addr = strings.Replace(m.Server.Addr, "127.0.0.1", "localhost", 1)
	if err := json.NewEncoder(os.Stdout).Encode(map[string]string{"issuer": m.Issuer(), "id": m.ClientID, "secret": m.ClientSecret}); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

package trellis

import (
	"context"
	"encoding/json"
	stdlog "log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/cluster"
	"github.com/trellis-flow/trellis/internal/prune"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/ui"
)

// shutdownTimeout is the time that requests get to finish when the host stops.
const shutdownTimeout = 3 * time.Second

// The routes that a worker has too.
const (
	livenessPath  = "/api/health"
	readinessPath = "/api/health/ready"
	metricsPath   = "/api/metrics"
)

// listen starts the HTTP server. A host that is still building its targets is alive but not ready.
func (s *Server) listen() {
	s.web = &http.Server{
		Handler: http.HandlerFunc(s.route), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: stdlog.New(s.log, "", 0),
	}
	s.webFailed = make(chan error, 1)
	go func() { s.webFailed <- s.web.Serve(s.listener) }()
}

// route answers the probes itself until the host is ready, and makes any other request wait for that.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.ready:
		s.handler.ServeHTTP(w, r)
		return
	default:
	}
	switch r.URL.Path {
	case livenessPath:
		reply(w, http.StatusOK, view.Health{OK: true, Version: Version()})
	case readinessPath:
		refuse(w, view.Errorf(view.CodeUnavailable, "the host is starting"))
	default:
		select {
		case <-s.ready:
			s.handler.ServeHTTP(w, r)
		case <-s.life.Done():
			refuse(w, view.Errorf(view.CodeUnavailable, "the host is stopping"))
		case <-r.Context().Done():
		}
	}
}

func (s *Server) shutDown() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if s.web.Shutdown(ctx) != nil {
		_ = s.web.Close() // cuts off the requests that are left
	}
	_ = s.listener.Close() // in case the server had not yet taken it
}

// newAPI returns all that a serving host answers, and fills in the part of s.info that is about it.
func (s *Server) newAPI(roster *cluster.Roster, storeID cluster.StoreID, triggers triggerServices, pruner *prune.Pruner) (_ http.Handler, err error) {
	token := s.settings.Token
	if access.Named(token) && !s.noTriggers {
		s.log.Warn().Msg("TRELLIS_TOKEN is a named token, which keeps its role; the host's own is the file `token` in its data directory")
	}
	if token == "" || access.Named(token) {
		if token, err = s.dir.Token(); err != nil {
			return nil, err
		}
	}
	s.info.URL, s.info.Token = urlOf(s.listener.Addr()), token
	if !s.worker {
		s.info.SignInURL = api.SignInURL(s.info.URL, token)
		s.metrics.Namespace(s.runs)
	}
	named, _, _ := net.SplitHostPort(s.settings.Listen) // it has been listened on
	hosts := append([]string{named}, s.settings.AllowedHosts...)
	if public, _ := url.Parse(s.settings.PublicURL); public.Host != "" { // the settings are valid
		hosts = append(hosts, public.Host, public.Hostname())
	}
	gate := access.New(access.Options{
		Token: token, MetricsToken: s.settings.MetricsToken, Store: s.store, OIDC: s.settings.OIDC, Secrets: s.settings.Secrets, Log: s.log,
	})
	rest := api.New(api.Options{
		Access: gate, Installation: storeID.Blob[:8], PublicURL: s.settings.PublicURL,
		Schedules: triggers.schedules, Webhooks: triggers.webhooks, Notifier: triggers.notifier, Pruner: pruner,
		Agents: view.Agents{Default: s.settings.DefaultAgent, Profiles: session.Profiles(s.settings.Agents)},
		Runs:   s.runs, Registry: apiRegistry{s.catalog, roster}, Events: s.events, Version: Version(),
		Hosts: hosts, Sandbox: s.settings.Sandbox, Static: ui.Handler(), Stopping: s.life.Done(), Log: s.log,
		MaxBody: max(64<<20, s.settings.MaxPayload+1<<20),
	})
	metrics := s.metrics.Handler()
	return s.metrics.Requests(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == metricsPath:
			shown, _ := access.BearerToken(r)
			if err := gate.AdmitToMetrics(r.Context(), r.RemoteAddr, shown); view.CodeOf(err) == view.CodeUnauthorized {
				refuse(w, view.Errorf(view.CodeUnauthorized, "this needs the header `Authorization: Bearer TOKEN`, with the host's token, its TRELLIS_METRICS_TOKEN or a named token"))
			} else if err != nil {
				refuse(w, s.runs.Explain(err))
			} else {
				metrics.ServeHTTP(w, r)
			}
		case !s.worker || path == livenessPath || path == readinessPath:
			rest.ServeHTTP(w, r)
		default:
			refuse(w, view.Errorf(view.CodeNotFound, "this host is a worker, which has no API; name a host that runs `trellis serve` with --server URL"))
		}
	})), nil
}

func refuse(w http.ResponseWriter, e *view.Error) {
	e.WriteHeaders(w.Header())
	reply(w, e.Status, e)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // the caller has gone
}

// urlOf returns the URL at which this machine reaches a listener.
func urlOf(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return "http://127.0.0.1:" + strconv.Itoa(tcp.Port)
	}
	return "http://" + addr.String()
}

package tracing

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http/httpguts"
)

// enabled departs from the SDK, which with nothing set would send to localhost.
func enabled() bool {
	if strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true") {
		return false
	}
	exporter := os.Getenv("OTEL_TRACES_EXPORTER")
	_, endpoint := otlp("ENDPOINT")
	return exporter != "none" && cmp.Or(exporter, endpoint) != ""
}

// otlp returns the variable that decides one of the exporter's settings, and its value.
func otlp(setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + setting; os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, os.Getenv(name)
}

// checkVariables refuses what the SDK would replace by a default, or refuse without naming the variable.
// It quotes no value that may hold a key.
func checkVariables() error {
	if exporter := os.Getenv("OTEL_TRACES_EXPORTER"); exporter != "" && exporter != "otlp" && exporter != "console" {
		return fmt.Errorf("OTEL_TRACES_EXPORTER is %q; it must be otlp, console or none", exporter)
	}
	if name, protocol := otlp("PROTOCOL"); protocol != "" && protocol != "grpc" && protocol != "http/protobuf" {
		return fmt.Errorf("%s is %q; it must be http/protobuf or grpc", name, protocol)
	}
	if name, endpoint := otlp("ENDPOINT"); endpoint != "" {
		u, err := url.Parse(strings.TrimSpace(endpoint))
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
			return fmt.Errorf("%s must be a URL that begins with http:// or https://, such as http://localhost:4318", name)
		}
	}
	if name, headers := otlp("HEADERS"); headers != "" {
		for i, header := range strings.Split(headers, ",") {
			key, value, paired := strings.Cut(header, "=")
			if _, err := url.PathUnescape(value); err != nil || !paired || !httpguts.ValidHeaderFieldName(strings.TrimSpace(key)) {
				return fmt.Errorf("entry %d of %s must be name=value, with any comma or percent sign in the value percent-encoded", i+1, name)
			}
		}
	}
	return nil
}

// chooseSampler returns one that looks at the trace's id alone, so that hosts agree without hearing from each other.
// Every trace begins in Trellis, so a parent's decision is that of the root's sampler.
func chooseSampler() (sdktrace.Sampler, error) {
	name := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER")))
	switch strings.TrimPrefix(cmp.Or(name, "always_on"), "parentbased_") {
	case "always_on":
		return sdktrace.AlwaysSample(), nil
	case "always_off":
		return sdktrace.NeverSample(), nil
	case "traceidratio":
		arg := cmp.Or(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER_ARG")), "1")
		if share, err := strconv.ParseFloat(arg, 64); err == nil && share >= 0 && share <= 1 {
			return sdktrace.TraceIDRatioBased(share), nil
		}
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; it is the share of runs to trace, from 0 to 1", arg)
	}
	return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q; it must be always_on, always_off or traceidratio, with or without parentbased_ before it", name)
}

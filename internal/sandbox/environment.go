package sandbox

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

var (
	credentialName = regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIALS?|APIKEY)(_|$)|(^|_)(KEY|PASS|PAT|AUTH|DSN|COOKIE|WEBHOOK)(_|$)|_PWD$`)
	urlPassword    = regexp.MustCompile(`://[^/@\s]+@`)
	proxyVariables = strings.Fields("HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy")
)

// Withhold removes from env what looks like a credential, unless its name fits one of the patterns. It returns the names.
func Withhold(env map[string]string, patterns []string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		wanted := slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // nothing fits a malformed one
			return matches
		})
		// A proxy's password stays with the host, which goes through it. Git fails with part of its settings gone.
		exempt := slices.Contains(proxyVariables, name) || strings.HasPrefix(name, "GIT_CONFIG_KEY_")
		if !wanted && !exempt && (credentialName.MatchString(name) || urlPassword.MatchString(env[name])) {
			delete(env, name)
			names = append(names, name)
		}
	}
	return names
}

// upstream returns the proxy that the program would have used.
func upstream(env map[string]string) httpproxy.Config {
	either := func(name string) string { return cmp.Or(env[name], env[strings.ToLower(name)]) }
	return httpproxy.Config{
		HTTPProxy: cmp.Or(either("HTTP_PROXY"), either("ALL_PROXY")), HTTPSProxy: cmp.Or(either("HTTPS_PROXY"), either("ALL_PROXY")), NoProxy: either("NO_PROXY"),
	}
}

// environ returns the program's environment, but for the proxy's address.
func environ(env map[string]string) (all []string) {
	const direct = "localhost,127.0.0.1,::1"
	env = maps.Clone(env)
	maps.Copy(env, map[string]string{"NO_PROXY": direct, "no_proxy": direct, "NODE_USE_ENV_PROXY": "1", "TMPDIR": "/tmp"})
	for name, value := range env {
		if !slices.Contains(proxyVariables, name) && name != "XDG_RUNTIME_DIR" {
			all = append(all, name+"="+value)
		}
	}
	return all
}

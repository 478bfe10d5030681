package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Where people keep credentials: under their home, under its .config and its .local/share, and elsewhere.
const (
	homeCredentials = `.ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .npmrc .yarnrc.yml .pypirc .pgpass .my.cnf .s3cfg .boto
		.env .vault-token .password-store .pki .mozilla .thunderbird .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml
		.gem/credentials .m2/settings.xml .gradle/gradle.properties .bash_history .zsh_history .psql_history .Xauthority
		.claude .claude.json .codex .gemini`
	configCredentials = `gh glab-cli hub gcloud git/credentials op rclone sops doctl containers/auth.json helm github-copilot temporalio
		google-chrome chromium opencode`
	dataCredentials   = `keyrings kwalletd fish/fish_history opencode`
	systemCredentials = `/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/krb5.keytab /etc/trellis.env /root/.ssh`
)

// credentialVariables name files of credentials.
const credentialVariables = `GNUPGHOME KUBECONFIG DOCKER_CONFIG NETRC AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS
	CREDENTIALS_DIRECTORY TEMPORAL_CONFIG_FILE TEMPORAL_TLS_CLIENT_KEY_PATH`

func under(dir, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// credentials returns the paths of those of the host, and of the program's home if that is another.
func credentials(env map[string]string) []string {
	paths := strings.Fields(systemCredentials)
	for _, get := range []func(string) string{os.Getenv, func(name string) string { return env[name] }} {
		home := get("HOME")
		paths = append(paths, under(home, homeCredentials)...)
		paths = append(paths, under(cmp.Or(get("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), configCredentials)...)
		paths = append(paths, under(cmp.Or(get("XDG_DATA_HOME"), filepath.Join(home, ".local/share")), dataCredentials)...)
		for name := range strings.FieldsSeq(credentialVariables) {
			paths = append(paths, filepath.SplitList(get(name))...)
		}
	}
	return paths
}

// addHome rebuilds the home directory entry by entry, so that what is later added to it or replaced in it does not show.
func (m *mounts) addHome(home string) {
	if !filepath.IsAbs(home) || m.follow(home) == "/" {
		return
	}
	m.set(private, home)
	entries, _ := os.ReadDir(home) // one that cannot be read stays empty
	for _, e := range entries {
		if path := filepath.Join(home, e.Name()); e.Type() == fs.ModeSymlink {
			if _, err := os.Stat(m.follow(path)); err == nil && strings.HasPrefix(e.Name(), ".") {
				m.set(protected, path) // it may be in the program's directory
			}
		} else if e.IsDir() || e.Type().IsRegular() {
			m.set(kept, path)
		}
	}
}

// addTemporary gives the sandbox its own temporary directories and caches. The host builds code from its caches, so they cannot be shared.
func (m *mounts) addTemporary(env map[string]string) {
	m.set(private, "/tmp", "/var/tmp", "/run", os.TempDir(), env["TMPDIR"])
	m.set(private, under(env["HOME"], ".cache .npm")...)
	m.set(private, env["XDG_CACHE_HOME"], env["GOCACHE"], env["GOTMPDIR"], env["npm_config_cache"])
}

// addPrograms keeps programs that are installed in a temporary directory, or under /run as on NixOS.
func (m *mounts) addPrograms(program string, env map[string]string) {
	for _, path := range append(filepath.SplitList(env["PATH"]), program) {
		if !filepath.IsAbs(path) {
			continue
		}
		path = m.follow(path)
		if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
			path = before + "/node_modules"
		} else if _, ruled := m.rules[filepath.Dir(path)]; filepath.Base(path) == "bin" && !ruled {
			path = filepath.Dir(path)
		}
		if _, ruled := m.rules[path]; !ruled {
			m.set(kept, path)
		}
	}
}

// sockets returns the paths at which programs of this machine listen. A read-only mount does not keep anyone from connecting.
func sockets() (paths []string) {
	table, _ := os.ReadFile("/proc/net/unix") // without /proc there is no sandbox either
	for line := range strings.Lines(string(table)) {
		if _, path, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok {
			if info, err := os.Lstat("/" + path); err == nil && info.Mode().Type() == fs.ModeSocket {
				paths = append(paths, "/"+path)
			}
		}
	}
	return paths
}

package temporaltest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"go.yaml.in/yaml/v3"
)

// composeFile is what a Stack takes from deploy/compose.yaml.
type composeFile struct {
	Services struct {
		Postgres, Schema, Temporal, Namespace service
	}
	Configs struct {
		Databases, Tuning struct{ Content string }
	}
}

type service struct {
	Environment         map[string]string
	Entrypoint, Command []string
}

// readCompose fills in the file's variables as Compose does, with a password for the database.
func readCompose(password string) (c composeFile, _ error) {
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(here, "..", "..", "..", "..", "deploy", "compose.yaml")
	text, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	filled := os.Expand(string(text), func(variable string) string {
		name, _, _ := strings.Cut(variable, ":")
		return map[string]string{"$": "$", "POSTGRES_PASSWORD": password}[name]
	})
	if err := yaml.Unmarshal([]byte(filled), &c); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// environ returns the service's variables, and then others that win over them.
func (s service) environ(others ...string) (all []string) {
	for name, value := range s.Environment {
		all = append(all, name+"="+value)
	}
	return append(all, others...)
}

// Package check reads the files of deploy with the parsers of the tools that they are for. It needs no
// container engine and no cluster. It is a module of its own, so that Trellis does not depend on those parsers.
package check

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	compose "github.com/compose-spec/compose-go/v2/cli"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	require.NoError(t, err)
	return string(text)
}

func TestDockerfile(t *testing.T) {
	file, err := parser.Parse(strings.NewReader(read(t, "Dockerfile")))
	require.NoError(t, err)
	assert.Empty(t, file.Warnings)
	stages, _, err := instructions.Parse(file.AST, linter.New(&linter.Config{
		Warn: func(rule, _, _, message string, _ []parser.Range) { t.Errorf("%s: %s", rule, message) },
	}))
	require.NoError(t, err)

	goVersion := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "../go.mod"))[1]
	users := map[string]string{}
	for _, stage := range stages {
		if strings.HasPrefix(stage.BaseName, "golang:") {
			assert.Contains(t, stage.BaseName, ":"+goVersion+"-")
		}
		users[stage.Name] = users[stage.BaseName]
		for _, command := range stage.Commands {
			switch c := command.(type) {
			case *instructions.UserCommand:
				users[stage.Name] = c.User
			case *instructions.CopyCommand:
				if c.From != "" {
					assert.Contains(t, users, c.From, "no such stage")
				}
			case *instructions.RunCommand:
				run(t, "sh", "-n", "-c", strings.Join(c.CmdLine, " "))
			}
		}
	}
	for _, image := range []string{"slim", "full"} {
		assert.Regexp(t, `^[1-9]\d*:`, users[image], "Kubernetes must be able to tell that %s is not root", image)
	}
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestCompose(t *testing.T) {
	secrets := filepath.Join(t.TempDir(), "secrets.sh")
	require.NoError(t, os.WriteFile(secrets, []byte(read(t, "secrets.sh")), 0o600))
	run(t, "sh", secrets)
	options, err := compose.NewProjectOptions([]string{"../compose.yaml"},
		compose.WithEnvFiles(filepath.Join(filepath.Dir(secrets), ".env")), compose.WithDotEnv)
	require.NoError(t, err)
	project, err := options.LoadProject(t.Context())
	require.NoError(t, err)

	require.Contains(t, project.Services, "serve")
	for name, service := range project.Services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, "%s is published to the network", name)
			assert.NotEqual(t, "temporal", name, "Temporal's port takes no token")
		}
		if len(service.Entrypoint) > 0 {
			run(t, "sh", "-n", "-c", service.Command[0])
		}
	}
}

func TestKubernetes(t *testing.T) {
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), "../kubernetes")
	require.NoError(t, err)
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(apps.AddToScheme(scheme), core.AddToScheme(scheme)))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()

	selectors, sets := map[string]map[string]string{}, []*apps.StatefulSet{}
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		require.NoError(t, err)
		object, _, err := decoder.Decode(text, nil, nil)
		require.NoError(t, err, resource.GetName())
		switch o := object.(type) {
		case *core.Service:
			selectors[o.Name] = o.Spec.Selector
		case *apps.StatefulSet:
			sets = append(sets, o)
		}
	}
	require.Len(t, sets, 2)
	for _, set := range sets {
		pod := set.Spec.Template
		assert.Equal(t, pod.Labels, set.Spec.Selector.MatchLabels)
		assert.Equal(t, pod.Labels, selectors[set.Spec.ServiceName])
		host := pod.Spec.Containers[0]
		for _, probe := range []*core.Probe{host.StartupProbe, host.LivenessProbe, host.ReadinessProbe} {
			assert.Equal(t, host.Ports[0].Name, probe.HTTPGet.Port.StrVal)
			assert.Contains(t, read(t, "../docs/rest.md"), "`GET "+strings.TrimPrefix(probe.HTTPGet.Path, "/api")+"`")
		}
	}
}

// systemd-analyze wants the program to exist, and only warns of a misspelt key.
func TestSystemd(t *testing.T) {
	unit := filepath.Join(t.TempDir(), "trellis.service")
	require.NoError(t, os.WriteFile(unit, []byte(strings.Replace(read(t, "trellis.service"), "/usr/local/bin/trellis", "/bin/true", 1)), 0o644))
	assert.NotContains(t, run(t, "systemd-analyze", "verify", "--man=no", "--generators=no", unit), "trellis")
}

// A host ignores a variable that it does not know.
func TestVariablesAreSettings(t *testing.T) {
	manual := strings.ToUpper(read(t, "../docs/settings.md"))
	for _, name := range []string{"Dockerfile", "compose.yaml", "kubernetes/kustomization.yaml", "trellis.service"} {
		variables := regexp.MustCompile(`TRELLIS_(\w+)`).FindAllStringSubmatch(read(t, name), -1)
		require.NotEmpty(t, variables)
		for _, v := range variables {
			assert.True(t, strings.Contains(manual, "`"+v[0]+"`") || strings.Contains(manual, "| `"+v[1]+"` |"), "%s in %s", v[0], name)
		}
	}
}

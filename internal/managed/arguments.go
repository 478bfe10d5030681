package managed

import (
	"fmt"
	"path/filepath"
	"strconv"
)

func (s *Server) arguments(r record) []string {
	args := []string{
		"server", "start-dev", "--ip", loopback, "--port", strconv.Itoa(r.Port), "--namespace", s.options.Namespace,
		"--db-filename", filepath.Join(s.options.Dir, databaseFile), "--sqlite-pragma", "journal_mode=wal",
	}
	config := []string{
		"history.transferProcessorMaxPollRPS=500",
		"system.enableActivityEagerExecution=true",
		"matching.numTaskqueueReadPartitions=1",
		"matching.numTaskqueueWritePartitions=1",
		"frontend.enableServerVersionCheck=false",
		fmt.Sprintf("system.namespaceCacheRefreshInterval=%q", r.namespaceRefresh()),
	}
	if s.options.Scratch {
		args = append(args, "--headless", "--sqlite-pragma", "synchronous=off")
		if !s.options.Schedules {
			config = append(config, "worker.perNamespaceWorkerCount=0")
		}
	} else {
		args = append(args, "--ui-port", strconv.Itoa(r.UIPort), "--sqlite-pragma", "synchronous=full", "--sqlite-pragma", "wal_autocheckpoint=4000")
		// By default, start-dev reads the attributes' names from its database a dozen times for each run. It has these from the start.
		config = append(config, "system.forceSearchAttributesCacheRefreshOnRead=false")
		for _, key := range attributes {
			args = append(args, "--search-attribute", key.GetName()+"="+key.GetValueType().String())
		}
	}
	for _, c := range config {
		args = append(args, "--dynamic-config-value", c)
	}
	return args
}

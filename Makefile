# Needs Go, git and make. Every other tool is fetched into .tools on first use.

GOLANGCI_LINT_VERSION  := v2.15.0
WORKFLOWCHECK_VERSION  := v0.6.0
TEMPORAL_CONDA_VERSION := 1.7.0
# Later releases cannot be built with go install.
TEMPORAL_GO_VERSION    := v1.5.1

# Relative, so that the checkout's path may hold spaces.
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
WORKFLOWCHECK := .tools/workflowcheck-$(WORKFLOWCHECK_VERSION)/workflowcheck
TEMPORAL_DIR  := .tools/temporal-$(TEMPORAL_CONDA_VERSION)-$(TEMPORAL_GO_VERSION)
TEMPORAL      := $(TEMPORAL_DIR)/bin/temporal

# TRELLIS_TEMPORAL_CLI names a Temporal CLI to use in place of the pinned one.
ifeq ($(TRELLIS_TEMPORAL_CLI),)
NEEDS_TEMPORAL := $(TEMPORAL)
WITH_TEMPORAL  := PATH="$(CURDIR)/$(TEMPORAL_DIR)/bin:$$PATH"
endif

.DEFAULT_GOAL := build
.PHONY: build test test-short properties lint demo ui e2e chaos bench sizes dist tools clean
.PHONY: ui-check deploy-check e2e-agents e2e-browser e2e-s3 e2e-install e2e-limits e2e-traces

build:
	CGO_ENABLED=0 go build -o bin/trellis ./cmd/trellis

# Most tests wait on other processes, so more of them run at once than there may be cores.
test: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) go test -race -p 3 -parallel 4 -timeout 20m $(TESTFLAGS) ./...
	$(WITH_TEMPORAL) go test -run HugeLines $(TESTFLAGS) ./internal/session

# The tests that need no Temporal server and build no program.
test-short:
	go test -short $(TESTFLAGS) ./...

# The property tests, with more cases than make test gives them.
properties:
	go test -count=1 -timeout 0 -run 'TestACrashChanges|TestRandom' ./internal/flow ./internal/machine -cases $(or $(CASES),100000) -seed $(or $(SEED),0)

lint: $(GOLANGCI_LINT) $(WORKFLOWCHECK)
	go vet -tags e2e,record ./...
	$(GOLANGCI_LINT) run ./...
	$(WORKFLOWCHECK) -test=false ./workflows/...

demo: build $(NEEDS_TEMPORAL)
	@$(WITH_TEMPORAL) examples/audit/demo.sh

ui:
	ui/install.sh
	npm --prefix ui run build

ui-check:
	ui/check.sh

deploy-check:
	deploy/validate.sh

# The longest first, for make -j.
e2e: e2e-agents e2e-browser e2e-install e2e-limits e2e-s3 e2e-traces

e2e-agents: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) test/e2e/run.sh

e2e-browser: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) ui/e2e.sh

e2e-s3: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) internal/testkit/s3test/run.sh

e2e-install: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) go test -tags e2e -count=1 -timeout 30m ./test/e2e/install

e2e-traces: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) test/traces/run.sh

# These three stay out of e2e, since their first use builds a Temporal server.
.PHONY: e2e-postgres chaos-postgres bench-postgres
ON_POSTGRES = $(WITH_TEMPORAL) test/postgres/run.sh

e2e-postgres: $(NEEDS_TEMPORAL)
	$(ON_POSTGRES) go test -tags e2e -count=1 -p 1 -timeout 20m ./test/postgres ./test/backup
	$(ON_POSTGRES) go test -count=1 -p 1 -parallel 4 -timeout 20m . ./api ./workflows ./internal/runs ./internal/cluster ./test/costs ./test/triggers ./test/worktrees
	$(MAKE) chaos-postgres

chaos-postgres: $(NEEDS_TEMPORAL)
	$(ON_POSTGRES) $(MAKE) chaos

bench-postgres: $(NEEDS_TEMPORAL)
	$(ON_POSTGRES) go test ./test/bench -run '^$$' -benchtime 1x -timeout 30m -bench Postgres

dist:
	deploy/dist.sh

chaos: $(NEEDS_TEMPORAL)
	$(WITH_TEMPORAL) go test -count=1 -v -timeout 60m ./test/chaos -run TestChaos -full $(if $(SEED),-seed $(SEED)) $(if $(REPEAT),-repeat $(REPEAT))

MEASURE = $(WITH_TEMPORAL) go test ./test/bench -run '^$$' -benchtime 1x -timeout 2h -bench

bench: $(NEEDS_TEMPORAL)
	$(MEASURE) 'Overhead|Quick|OneCommand|StockServer|Growth|Children|Reload|Waiting|Checkpoint|Deliveries|Sandbox|Costs|Timeline'

e2e-limits: $(NEEDS_TEMPORAL)
	$(MEASURE) PastTemporalsLimits

sizes: $(NEEDS_TEMPORAL)
	$(MEASURE) Size
	$(WITH_TEMPORAL) go test -count=1 -v -timeout 1h ./test/prune -run LeaveOnly -runs 1000

tools: $(GOLANGCI_LINT) $(WORKFLOWCHECK) $(NEEDS_TEMPORAL)

clean:
	rm -rf bin dist .tools

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(WORKFLOWCHECK):
	GOBIN="$(CURDIR)/$(@D)" go install go.temporal.io/sdk/contrib/tools/workflowcheck@$(WORKFLOWCHECK_VERSION)

$(TEMPORAL):
	@rm -rf $(TEMPORAL_DIR)
	@if command -v micromamba >/dev/null && \
		micromamba create -q -y -p "$(CURDIR)/$(TEMPORAL_DIR)" -c conda-forge temporalio-cli=$(TEMPORAL_CONDA_VERSION); then \
		echo "Installed the Temporal CLI $(TEMPORAL_CONDA_VERSION) from conda-forge."; \
	else \
		echo "Building the Temporal CLI $(TEMPORAL_GO_VERSION), which takes a few minutes, once."; \
		echo "To use one that you have instead, set TRELLIS_TEMPORAL_CLI."; \
		CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install -ldflags='-s -w' github.com/temporalio/cli/cmd/temporal@$(TEMPORAL_GO_VERSION); \
	fi

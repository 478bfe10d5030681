version: "2"

run:
  build-tags: [e2e, record]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/trellis-flow/trellis]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
    - zerologlint
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [depguard, errchkjson, bodyclose]
  settings:
    gocritic:
      disabled-checks: [ifElseChain, exitAfterDefer]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: var-declaration
        - name: waitgroup-by-value
    depguard:
      rules:
        all:
          files: [$all]
          deny:
            - pkg: go.temporal.io/server
              desc: the server runs as a subprocess; linking it takes minutes
        cli:
          files: ["**/cmd/trellis/**", "**/internal/cli/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/workflows
              desc: the CLI reaches the engine through the API or the host
            - pkg: github.com/trellis-flow/trellis/activities
              desc: the CLI reaches the engine through the API or the host
        authors:
          files:
            - "${config-path}/graph/**"
            - "**/internal/clip/**"
            - "**/internal/clock/**"
            - "**/internal/flow/**"
            - "**/internal/link/**"
            - "**/internal/machine/**"
            - "**/internal/schema/**"
            - "**/internal/wire/**"
            - "**/internal/workspace/git/**"
          deny:
            - pkg: go.temporal.io
              desc: flow programs link this, and must build in about a second
            - pkg: go.opentelemetry.io
              desc: flow programs link this, and must build in about a second
            - pkg: github.com/labstack/echo
              desc: flow programs link this, and must build in about a second
        deterministic:
          files: ["${config-path}/workflows/**", "**/internal/machine/**"]
          deny:
            - { pkg: os, desc: workflow code does no I/O }
            - { pkg: io, desc: workflow code does no I/O }
            - { pkg: net, desc: workflow code does no I/O }
            - { pkg: log, desc: use workflow.GetLogger }
            - { pkg: syscall, desc: workflow code does no I/O }
            - { pkg: math/rand, desc: workflow code is replayed }
            - { pkg: crypto/rand, desc: workflow code is replayed }
            - { pkg: github.com/rs/zerolog, desc: use workflow.GetLogger }
            - { pkg: go.opentelemetry.io, desc: workflow code is replayed; use its Tracer }
            - { pkg: go.temporal.io/sdk/client, desc: workflow code does no I/O }
            - { pkg: github.com/trellis-flow/trellis/internal/blob, desc: workflow code carries references only }
            - { pkg: github.com/trellis-flow/trellis/activities, desc: name activities through internal/protocol }
        activities:
          files: ["${config-path}/activities/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/api
              desc: data flows from the API to the activities, never back
        api:
          files: ["${config-path}/api/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/activities
              desc: the API reaches activities through Temporal
        runs:
          files: ["**/internal/runs/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/internal/managed
              desc: runs are read the same way whoever runs the Temporal server
        catalog:
          files: ["**/internal/catalog/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/internal/runs
              desc: runs reads the catalog; what the catalog needs in return is in catalog.Engine
            - pkg: github.com/trellis-flow/trellis/graph/steps
              desc: the catalog knows no workflow; the host passes the built-in one in catalog.Options
        metrics:
          files: ["**/internal/metrics/**"]
          deny:
            - pkg: github.com/trellis-flow/trellis/activities
              desc: the host hands measured parts to the activities, so metrics need not know them

version: "2"
run:
  timeout: 15m
formatters:
  enable: [gofmt]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^scheduling/
      - linters: [forbidigo]
        path: _test\.go$
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: scheduling has no clock; the caller passes the time
        - pattern: ^rand\.(Int|Uint|Float|Perm|Shuffle|N|Exp|Norm)\w*$
          msg: scheduling draws only from the generator that it is given
    # The layout of docs/architecture.md. Each rule lists all of Forage that a folder may import.
    depguard:
      rules:
        scheduling:
          list-mode: strict
          files: ["**/scheduling/*.go", "!$test"]
          allow: [cmp, container/heap, errors, fmt, maps, math, slices, strings, time, forage/job, forage/internal/expr, forage/internal/words]
        leaves:
          list-mode: lax
          files: ["**/job/*.go", "**/internal/expr/*.go", "**/internal/wire/*.go", "**/internal/apiwire/*.go", "**/internal/net/unixsock/*.go", "**/internal/files/*.go", "**/internal/site/tomlfile/*.go"]
          allow: [forage/job, forage/internal/clock]
          deny: &forage [{pkg: forage/, desc: see the layout in docs/architecture.md}]
        identity:
          list-mode: lax
          files: ["**/identity/*.go"]
          allow: [forage/identity, forage/job, forage/internal/expr, forage/internal/signed, forage/internal/wire]
          deny: *forage
        mesh:
          list-mode: lax
          files: ["**/internal/net/mesh/**", "!$test"]
          allow: [forage/identity, forage/internal/clock, forage/internal/signed, forage/internal/wire, forage/internal/net/mesh]
          deny: *forage
        gossip:
          list-mode: lax
          files: ["**/gossip/*.go", "!$test"]
          allow: [forage/job, forage/scheduling, forage/identity, forage/internal/clock, forage/internal/expr, forage/internal/signed, forage/internal/wire]
          deny: *forage
        lrms:
          list-mode: lax
          files: ["**/lrms/**", "!$test"]
          allow: [forage/job, forage/lrms, forage/internal/clock, forage/internal/expr, forage/internal/site/machine, forage/internal/task/proc]
          deny: *forage
        api:
          list-mode: lax
          files: ["**/api/*.go", "!$test"]
          allow: [forage/job, forage/internal/apiwire, forage/internal/clock, forage/internal/net/unixsock]
          deny: *forage
        execution:
          list-mode: lax
          files: ["**/internal/peer/pool/**", "**/internal/task/worker/**", "**/internal/task/sandbox/**"]
          deny:
            - {pkg: forage/scheduling, desc: workers carry out decisions and make none}
            - {pkg: forage/node, desc: the peer imports its parts}
            - {pkg: forage/internal/peer/store, desc: only the peer's loop stores}
            - {pkg: github.com/libp2p, desc: a worker talks only to its own peer}
        readers:
          list-mode: lax
          files: ["**/internal/client/jobfile/*/*.go", "!$test"]
          allow: [forage/job, forage/internal/client/jobfile/, forage/internal/expr, forage/internal/site/tomlfile]
          deny:
            - {pkg: forage/, desc: a reader turns text into a draft and does no more}
        clients:
          list-mode: lax
          files: ["**/internal/peer/web/*.go", "**/internal/site/probe/*.go", "!$test"]
          allow: [forage/api, forage/job, forage/internal/apiwire]
          deny: *forage
        simulator:
          list-mode: lax
          files: ["**/testnet/sim/*.go", "**/internal/lab/check/*.go", "!$test"]
          allow: [forage/job, forage/scheduling, forage/internal/expr, forage/internal/lab/check, forage/testnet/workload]
          deny: *forage
        commands:
          list-mode: lax
          files: ["**/internal/client/cli/*.go"]
          deny:
            - {pkg: forage/scheduling, desc: commands go through the local API}
            - {pkg: forage/internal/peer/store, desc: commands go through the local API}
            - {pkg: forage/internal/peer/server, desc: commands go through the local API}
        main:
          list-mode: lax
          files: ["**/cmd/forage/*.go", "!$test"]
          allow: [forage/internal/client/cli, forage/internal/lab/commands]
          deny: *forage

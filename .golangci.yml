version: "2"
run:
  timeout: 15m
formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: forage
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
    - lll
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
        text: scheduling (has|draws)
      - linters: [forbidigo]
        path: ^(scheduling|internal/peer/engine)/
        text: only the engine
      - linters: [forbidigo]
        path: _test\.go$
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    lll:
      line-length: 130
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: scheduling has no clock; the caller passes the time
        - pattern: ^clock\.(Sleep|Backoff\.Sleep|NewWakeup)$
          msg: scheduling has no goroutine to pause or wake
        - pattern: ^rand\.(Int|Uint|Float|Perm|Shuffle|N|Exp|Norm)\w*$
          msg: scheduling draws only from the generator that it is given
        - pattern: ^scheduling\.New$
          msg: only the engine holds the scheduler
    # This is the layout of docs/architecture.md. A rule with "allow" lists all of Forage that its folders may import.
    # A file must pass every rule that names it, so the rules for single packages narrow those for their groups.
    depguard:
      rules:
        scheduling:
          list-mode: strict
          files: ["**/scheduling/*.go", "!$test"]
          allow: [cmp, container/heap, errors, fmt, iter, maps, math, path, slices, strconv, strings, time,
            forage/job, forage/internal/clock, forage/internal/expr, forage/internal/gpumodel, forage/internal/words]
        leaves:
          list-mode: lax
          files: ["**/job/*.go", "**/internal/apiwire/*.go", "**/internal/clock/*.go", "**/internal/escape/*.go", "**/internal/expr/*.go", "**/internal/files/*.go", "**/internal/proxy/*.go", "**/internal/owner/*.go", "**/internal/gpumodel/*.go", "**/internal/hostlist/*.go", "**/internal/signed/*.go", "**/internal/slurmnames/*.go", "**/internal/sockets/*.go", "**/internal/streams/*.go", "**/internal/reach/*.go", "**/internal/task/gpu/*.go", "**/internal/task/cores/*.go", "**/internal/version/*.go", "**/internal/wire/*.go", "**/internal/words/*.go", "**/internal/site/sitedir/*.go", "**/internal/site/tomlfile/*.go", "**/internal/site/jobdefaults/*.go", "**/internal/task/account/*.go", "**/internal/task/questions/*.go", "**/internal/net/unixsock/*.go", "**/internal/peer/runas/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/wire, forage/internal/net/unixsock]
          deny: &forage [{pkg: forage/, desc: see the layout in docs/architecture.md}]
        identity:
          list-mode: lax
          files: ["**/identity/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/signed]
          deny: *forage
        gossip:
          list-mode: lax
          files: ["**/gossip/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/signed, forage/identity, forage/scheduling]
          deny: *forage
        lrms:
          list-mode: lax
          files: ["**/lrms/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/gpumodel, forage/internal/hostlist, forage/lrms, forage/internal/site/machine, forage/internal/task/proc,
            forage/internal/wholefile]
          deny: *forage
        api:
          list-mode: lax
          files: ["**/api/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/apiwire, forage/internal/net/unixsock]
          deny: *forage
        main:
          list-mode: lax
          files: ["**/cmd/forage/*.go", "!$test"]
          allow:
            [forage/internal/client/cli, forage/internal/lab/commands]
          deny: *forage

        mount:
          list-mode: lax
          files: ["**/internal/mount/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/wire, forage/internal/files, forage/internal/mount, forage/identity]
          deny: *forage

        # The groups under internal.
        net:
          list-mode: lax
          files: ["**/internal/net/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/identity, forage/internal/files, forage/internal/signed, forage/internal/net/,
            forage/internal/task/questions,
            forage/internal/streams, forage/internal/proxy]
          deny: *forage
        task:
          list-mode: lax
          files: ["**/internal/task/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/files, forage/internal/net/unixsock, forage/internal/task/,
            forage/internal/reach, forage/internal/mount, forage/internal/escape, forage/internal/apiwire, forage/internal/slurmnames,
            forage/internal/owner,
            forage/internal/streams, forage/internal/sockets,
            forage/internal/wholefile]
          deny: *forage
        site:
          list-mode: lax
          files: ["**/internal/site/*/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/identity, forage/lrms, forage/scheduling, forage/internal/files,
            forage/internal/site/, forage/internal/net/mesh, forage/internal/task/account, forage/internal/task/sandbox,
            forage/internal/task/workerwire, forage/internal/task/gpu, forage/internal/task/apptainer, forage/internal/reach,
            forage/internal/peer/pool, forage/internal/peer/store, forage/internal/gpumodel, forage/internal/net/unixsock,
            forage/internal/proxy, forage/internal/owner,
            forage/internal/wholefile]
          deny: *forage
        peer:
          list-mode: lax
          files: ["**/internal/peer/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/gossip, forage/identity, forage/lrms, forage/scheduling,
            forage/internal/apiwire, forage/internal/files, forage/internal/net/, forage/internal/peer/,
            forage/internal/site/, forage/internal/task/account, forage/internal/task/proc, forage/internal/task/questions,
            forage/internal/task/sandbox, forage/internal/task/workerwire, forage/internal/client/userfiles, forage/internal/client/remote,
            forage/internal/mount, forage/internal/task/apptainer, forage/internal/proxy, forage/internal/owner,
            forage/internal/streams, forage/internal/sockets,
            forage/internal/wholefile]
          deny: *forage
        client:
          list-mode: lax
          files: ["**/internal/client/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/identity, forage/lrms, forage/node, forage/internal/apiwire,
            forage/internal/files, forage/internal/client/, forage/internal/net/unixsock, forage/internal/net/via,
            forage/internal/site/, forage/internal/peer/web, forage/internal/peer/audit, forage/internal/proxy,
            forage/internal/task/srun, forage/internal/task/worker,
            forage/internal/mount, forage/internal/escape, forage/internal/hostlist, forage/internal/slurmnames,
            forage/internal/streams, forage/internal/sockets,
            forage/internal/wholefile]
          deny: *forage
        lab:
          list-mode: lax
          files: ["**/internal/lab/**", "**/testnet/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/testnet, forage/internal/lab/, forage/internal/client/console,
            forage/internal/client/userfiles, forage/internal/mount, forage/internal/site/config, forage/internal/site/setup,
            forage/internal/site/sitedir, forage/internal/task/proc, forage/internal/task/worker, forage/internal/tests/e2e]
          deny: *forage

        # The layers of the peer.
        engine:
          list-mode: lax
          files: ["**/internal/peer/engine/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/scheduling, forage/internal/peer/runas]
          deny: *forage
        service:
          list-mode: lax
          files: ["**/internal/peer/service/*.go", "!$test"]
          deny:
            - {pkg: net/http, desc: "the service knows nothing of HTTP"}
            - {pkg: forage/internal/peer/httpapi, desc: "front ends call the service"}
            - {pkg: forage/internal/peer/network, desc: "the service reaches the peer through its interfaces"}
            - {pkg: forage/internal/peer/workers, desc: "the service reaches the peer through its interfaces"}
            - {pkg: forage/internal/peer/pool, desc: "the service reaches the peer through its interfaces"}
            - {pkg: forage/internal/task/sandbox, desc: "the service runs no task"}
            - {pkg: forage/internal/task/proc, desc: "the service runs no task"}
            - {pkg: forage/internal/task/workerwire, desc: "the service speaks to no worker"}
        httpapi:
          list-mode: lax
          files: ["**/internal/peer/httpapi/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/scheduling, forage/internal/apiwire, forage/internal/net/unixsock,
            forage/internal/peer/service, forage/internal/peer/settings, forage/internal/peer/web,
            forage/internal/site/config, forage/internal/task/questions,
            forage/internal/streams]
          deny: *forage
        below-the-service:
          list-mode: lax
          files: ["**/internal/peer/{audit,data,delivery,describe,keepers,metrics,monitor,mounts,network,notify,pool,replicas,roster,running,secrets,settings,store,workers}/*.go", "!$test"]
          deny:
            - {pkg: forage/internal/peer/service, desc: "only front ends call the service"}
            - {pkg: forage/internal/peer/httpapi, desc: "only node knows the front ends"}
        execution:
          list-mode: lax
          files: ["**/internal/peer/pool/*.go", "**/internal/task/**", "!$test"]
          deny:
            - {pkg: forage/scheduling, desc: "workers carry out decisions and make none"}
            - {pkg: forage/internal/peer/engine, desc: "package workers stands between the pool and the engine"}
            - {pkg: forage/internal/peer/store, desc: "workers store nothing at the peer"}
            - {pkg: github.com/libp2p, desc: "a worker talks only to its own peer"}
        api-clients:
          list-mode: lax
          files: ["**/internal/peer/web/*.go", "**/internal/site/probe/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/internal/apiwire,
            forage/internal/wholefile]
          deny: *forage

        # Single packages.
        mesh:
          list-mode: lax
          files: ["**/internal/net/mesh/**", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/identity, forage/internal/signed, forage/internal/net/mesh,
            forage/internal/net/pace, forage/internal/proxy]
          deny: *forage
        workerwire:
          list-mode: lax
          files: ["**/internal/task/workerwire/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/task/questions, forage/internal/streams, forage/internal/owner]
          deny: *forage
        site-without-peer:
          list-mode: lax
          files: ["**/internal/site/{config,doctor,drivers,machine,sitepolicy,software}/*.go", "!$test"]
          deny:
            - {pkg: forage/internal/peer/, desc: "of the site group, only setup may open the store or stop workers"}
            - {pkg: forage/internal/site/setup, desc: "only commands and the peer make or restore a site"}
        config:
          list-mode: lax
          files: ["**/internal/site/config/*.go", "!$test"]
          deny:
            - {pkg: forage/internal/task/, desc: "package sitepolicy translates the config for tasks"}
            - {pkg: forage/internal/net/, desc: "the config is only read and checked"}
        user-files:
          list-mode: lax
          files: ["**/internal/client/{jobfile,userfiles,submit,console}/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/api, forage/internal/apiwire, forage/internal/files,
            forage/internal/client/console, forage/internal/client/jobfile, forage/internal/client/userfiles,
            forage/internal/client/remote, forage/internal/client/images, forage/internal/client/usercache,
            forage/internal/site/jobdefaults, forage/internal/site/sitedir, forage/internal/mount, forage/identity]
          deny: *forage
        slurm-commands:
          list-mode: lax
          files: ["**/internal/client/lookalike/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/words, forage/internal/version, forage/api,
            forage/internal/client/jobfile, forage/internal/client/console, forage/internal/escape, forage/internal/hostlist,
            forage/internal/slurmnames, forage/internal/sockets, forage/internal/client/userfiles,
            forage/internal/wholefile]
          deny: *forage
        readers:
          list-mode: lax
          files: ["**/internal/client/jobfile/*/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/internal/client/jobfile/, forage/internal/site/tomlfile, forage/internal/mount,
            forage/internal/escape, forage/internal/slurmnames, forage/internal/client/remote]
          deny: *forage
        servers:
          list-mode: lax
          files: ["**/internal/client/{remote,images,squashfs,usercache}/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/version, forage/internal/files,
            forage/internal/client/remote, forage/internal/client/squashfs, forage/internal/client/usercache]
          deny: *forage
        simulator:
          list-mode: lax
          files: ["**/testnet/sim/*.go", "**/internal/lab/check/*.go", "!$test"]
          allow:
            [forage/job, forage/internal/clock, forage/internal/expr, forage/internal/wire, forage/internal/words,
            forage/internal/version, forage/scheduling, forage/testnet/workload, forage/internal/lab/check,
            forage/internal/peer/engine, forage/internal/peer/runas]
          deny: *forage

# `go run ./packaging` sets the variables, and stages the man pages and completions.
name: forage
version: ${VERSION}
version_schema: none
arch: ${ARCH}
platform: linux
section: science
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  Lend and borrow idle cores between sites, with no central broker
  Each site runs one peer, on a workstation or beside Slurm, HTCondor or Grid
  Engine. A job that its own site cannot start runs at another, and its output
  and files come back.
umask: 0o022

contents:
  - {src: "${BINARY}", dst: /usr/bin/forage, expand: true, file_info: {mode: 0o755}}
  - {src: packaging/forage.service, dst: /usr/lib/systemd/system/forage.service}
  - {src: packaging/forage-worker.service, dst: /usr/lib/systemd/system/forage-worker.service}
  - {dst: /etc/forage, type: dir, file_info: {mode: 0o755}}
  - {src: "${STAGE}/man/*.1.gz", dst: /usr/share/man/man1/, expand: true}
  - {src: "${STAGE}/forage.bash", dst: /usr/share/bash-completion/completions/forage, expand: true}
  - {src: "${STAGE}/forage.fish", dst: /usr/share/fish/vendor_completions.d/forage.fish, expand: true}
  - {src: "${STAGE}/forage.zsh", dst: /usr/share/zsh/vendor-completions/_forage, expand: true, packager: deb}
  - {src: "${STAGE}/forage.zsh", dst: /usr/share/zsh/site-functions/_forage, expand: true, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/forage/copyright}
  - {src: README.md, dst: /usr/share/doc/forage/README.md}
  - {src: docs, dst: /usr/share/doc/forage/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/forage/examples, type: tree}

scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove

overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/usr/sbin/useradd]

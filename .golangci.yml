version: "2"
run:
  build-tags: [fixtures, mutants]
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - misspell
    - nolintlint
    - unconvert
  settings:
    exhaustive:
      # A switch on one of our enumerations names every value, so a new block type cannot fall into a default.
      default-signifies-exhaustive: false
      ignore-types: "^(reflect|go/|github.com/(aws|coder|gobwas)/)"
    depguard:
      # Each rule is a row of the list in docs/architecture.md, and denies the rows above it.
      rules:
        envelope:
          files: ["**/lib/envelope/**", "**/lib/e2ee/**", "!$test"]
          deny:
            - &admin {pkg: github.com/shine-dm/shinedm/lib/admin, desc: an import points down the list}
            - &check {pkg: github.com/shine-dm/shinedm/lib/check, desc: an import points down the list}
            - &server {pkg: github.com/shine-dm/shinedm/lib/server, desc: an import points down the list}
            - &cloud {pkg: github.com/shine-dm/shinedm/lib/cloud, desc: an import points down the list}
            - &client {pkg: github.com/shine-dm/shinedm/lib/client, desc: an import points down the list}
            - &core {pkg: github.com/shine-dm/shinedm/lib/core, desc: an import points down the list}
            - &service {pkg: github.com/shine-dm/shinedm/lib/service, desc: an import points down the list}
            - &store {pkg: github.com/shine-dm/shinedm/lib/store, desc: an import points down the list}
            - &rules {pkg: github.com/shine-dm/shinedm/lib/rules, desc: an import points down the list}
            - &wire {pkg: github.com/shine-dm/shinedm/lib/wire, desc: an import points down the list}
        wire:
          files: ["**/lib/rules/**", "**/lib/wire/**", "!$test"]
          deny: [*admin, *check, *server, *cloud, *client, *core, *service, *store]
        store:
          files: ["**/lib/store/**", "!$test"]
          deny: [*admin, *check, *server, *cloud, *client, *core, *service]
        service:
          files: ["**/lib/service/**", "!$test"]
          deny: [*admin, *check, *server, *cloud, *client, *core]
        core:
          files: ["**/lib/core/**", "!$test"]
          deny: [*admin, *check, *server, *cloud, *client]
        client:
          files: ["**/lib/client/**", "!$test"]
          deny: [*admin, *check, *server, *cloud, *core, *service, *store]
        # These are the rooms of the SDK, from the lowest up.
        self:
          files: ["**/lib/client/internal/self/**"]
          deny:
            - &reconcile {pkg: github.com/shine-dm/shinedm/lib/client/internal/reconcile, desc: an import points down the rooms}
            - &outbox {pkg: github.com/shine-dm/shinedm/lib/client/internal/outbox, desc: an import points down the rooms}
            - &inbox {pkg: github.com/shine-dm/shinedm/lib/client/internal/inbox, desc: an import points down the rooms}
            - &trust {pkg: github.com/shine-dm/shinedm/lib/client/internal/trust, desc: an import points down the rooms}
            - &history {pkg: github.com/shine-dm/shinedm/lib/client/internal/history, desc: an import points down the rooms}
            - &link {pkg: github.com/shine-dm/shinedm/lib/client/internal/link, desc: an import points down the rooms}
        link:
          files: ["**/lib/client/internal/link/**"]
          deny: [*reconcile, *outbox, *inbox, *trust, *history]
        history:
          files: ["**/lib/client/internal/history/**"]
          deny: [*reconcile, *outbox, *inbox, *trust]
        trust:
          files: ["**/lib/client/internal/trust/**"]
          deny: [*reconcile, *outbox, *inbox]
        inbox:
          files: ["**/lib/client/internal/inbox/**"]
          deny: [*reconcile, *outbox]
        outbox:
          files: ["**/lib/client/internal/outbox/**"]
          deny: [*reconcile, *inbox]
        cloud:
          files: ["**/lib/cloud/**", "!$test"]
          deny: [*admin, *check, *server]
        server:
          files: ["**/lib/server/**", "!$test"]
          deny: [*admin, *check, *cloud]
        core-runs-anywhere:
          files: ["**/lib/core/**", "!$test"]
          deny:
            - {pkg: github.com/aws, desc: the core knows no deployment}
            - {pkg: database/sql, desc: the core knows no deployment}
            - {pkg: github.com/shine-dm/shinedm/lib/store/dynamo, desc: the core knows no deployment}
            - {pkg: github.com/shine-dm/shinedm/lib/store/sqlite, desc: the core knows no deployment}
        product:
          files: ["**/lib/**", "**/cmd/shinedm/**", "**/functions/**", "!$test"]
          deny:
            - {pkg: github.com/shine-dm/shinedm/e2e/, desc: only tests use it}
            - {pkg: github.com/shine-dm/shinedm/localstack, desc: only tests use it}
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt

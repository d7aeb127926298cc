version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # A top-level folder imports only itself and the folders that stand before it
    # here, and nothing imports cmd or bench. Tests are exempt.
    depguard:
      rules:
        simulator: &layer
          list-mode: lax
          deny:
            - pkg: github.com/maintd/maintd/
              desc: a top-level folder imports only those that stand before it in .golangci.yml
          files: ["${config-path}/simulator/**", "!$test"]
          allow: [&simulator github.com/maintd/maintd/simulator]
        value:
          <<: *layer
          files: ["${config-path}/value/**", "!$test"]
          allow: [*simulator, &value github.com/maintd/maintd/value]
        backoff:
          <<: *layer
          files: ["${config-path}/backoff/**", "!$test"]
          allow: [*simulator, *value, &backoff github.com/maintd/maintd/backoff]
        calendar:
          <<: *layer
          files: ["${config-path}/calendar/**", "!$test"]
          allow: [*simulator, *value, *backoff, &calendar github.com/maintd/maintd/calendar]
        state:
          <<: *layer
          files: ["${config-path}/state/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, &state github.com/maintd/maintd/state]
        broker:
          <<: *layer
          files: ["${config-path}/broker/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, &broker github.com/maintd/maintd/broker]
        sqlserver:
          <<: *layer
          files: ["${config-path}/sqlserver/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, &sqlserver github.com/maintd/maintd/sqlserver]
        recovery:
          <<: *layer
          files: ["${config-path}/recovery/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver,
                  &recovery github.com/maintd/maintd/recovery]
        tasks:
          <<: *layer
          files: ["${config-path}/tasks/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery,
                  &tasks github.com/maintd/maintd/tasks]
        notify:
          <<: *layer
          files: ["${config-path}/notify/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks,
                  &notify github.com/maintd/maintd/notify]
        config:
          <<: *layer
          files: ["${config-path}/config/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks, *notify,
                  &config github.com/maintd/maintd/config]
        dispatcher:
          <<: *layer
          files: ["${config-path}/dispatcher/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks, *notify, *config,
                  &dispatcher github.com/maintd/maintd/dispatcher]
        internal:
          <<: *layer
          files: ["${config-path}/internal/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks, *notify, *config,
                  *dispatcher, &internal github.com/maintd/maintd/internal]
        cmd:
          <<: *layer
          files: ["${config-path}/cmd/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks, *notify, *config,
                  *dispatcher, *internal, github.com/maintd/maintd/cmd]
        bench:
          <<: *layer
          files: ["${config-path}/bench/**", "!$test"]
          allow: [*simulator, *value, *backoff, *calendar, *state, *broker, *sqlserver, *recovery, *tasks, *notify, *config,
                  *dispatcher, *internal, github.com/maintd/maintd/bench]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
run:
  build-tags: [browser]
  allow-serial-runners: true

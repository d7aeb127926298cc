state: state
timezone: Europe/Berlin
max_age: {check: off}
limits:
  san: {readers: 6, backups: 3}
defaults:
  server:
    dsn: sqlserver://maintd@{host}?encrypt=strict
    password_env: FLEET_PASSWORD
  job:
    guards: {log_percent: 70}
  options:
    copy: {directory: 'E:\Backup', keep: 7d}
groups:
  eu:
    servers: [eu1, eu2, 'eu3\SALES']
    max_readers: 8
    limits: [san]
  us:
    servers: [us1, us2]
    password_file: secrets/{name}
servers:
  eu2: {host: "10.0.0.2,1444", max_cores: 12, max_age: {log: 30m}}
  us2: {enabled: false}
windows:
  night:
    days: [mon, tue, wed, thu, fri]
    from: "22:00"
    to: "05:00"
    blackout: [12-24..12-26]
  us-night: {timezone: America/New_York, from: "22:00", to: "05:00"}
  weekend: {days: [sat, sun], max_readers: 16}
jobs:
  stats:
    server: all
    task: tidy
    databases: [user, -Scratch%]
    schedule: ["0 22 * * 1-5"]
    window: night
    time_limit: 90m
    options: {sample: full}
    overrides:
      - {server: us, window: us-night, priority: 7, options: {verify: true}}
      - {databases: [Big%], window: weekend, options: {sample: 10%}}
      - {server: eu1, databases: [BigSales], options: {files: 4}}
      - {databases: [Archive], enabled: false}
  full:
    server: [all, -us]
    task: copy
    after: [stats]
    guards: off
    options: {keep: 14d}
    overrides:
      - {server: eu2, enabled: false}
  logs:
    server: eu
    task: copy
    enabled: false
    schedule: "*/15 * * * *"
    on_close: cancel
    options: {type: log}

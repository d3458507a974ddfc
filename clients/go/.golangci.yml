version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]

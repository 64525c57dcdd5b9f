version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - gochecknoinits
    - misspell
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

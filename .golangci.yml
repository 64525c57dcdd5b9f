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
  settings:
    misspell:
      ignore-rules: [rela] # a kind of ELF relocation
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

# The Makefile holds the linters and their versions, so a commit is checked as CI checks it.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
        always_run: true

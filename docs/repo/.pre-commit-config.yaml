repos:
  - repo: local
    hooks:
      - id: patchlang
        name: the patches fit the models
        entry: patchlang build --check
        language: system
        pass_filenames: false
        always_run: true

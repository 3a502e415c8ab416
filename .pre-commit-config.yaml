# The quick part of `scripts/tox`. Types and tests need torch, and are left to that command.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: python
        additional_dependencies: ["ruff>=0.12"]
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: python
        additional_dependencies: ["ruff>=0.12"]
        types: [python]
      - id: no-score-files
        name: score files stay out of git
        entry: a board keeps its records alone; share the scores with `pmlbench pack`
        language: fail
        files: ^leaderboard/.*\.(npz|safetensors)$

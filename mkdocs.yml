site_name: bayesbandit
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_root_full_path: false
            heading_level: 3
nav:
  - index.md
  - Bandits:
      - bandit-tutorial.md
      - reward-models.md
      - bandits.md
      - policies.md
      - gittins.md
      - studies.md
      - inference.md
      - diagnostics.md
      - stopping.md
      - offline-evaluation.md
      - logs.md
      - experiments.md
  - POMDPs:
      - pomdp-tutorial.md
      - pomdp-models.md
      - pomdp-files.md
      - solvers.md
      - pomdp-policies.md
      - pomdp-continuous.md
      - pomdp-learning.md
  - Reference:
      - examples.md
      - cli.md
      - api.md
      - architecture.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/programs.md
      - benchmarks/closed-forms.md
      - benchmarks/gittins.md
      - benchmarks/trust.md
      - benchmarks/experiments.md
      - benchmarks/solvers.md
      - benchmarks/files.md
      - benchmarks/beliefs.md
      - benchmarks/learning.md
      - benchmarks/features.md

site_name: dasksplit
site_dir: build/site
use_directory_urls: false  # So that the site can be read from the disk.
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/
not_in_nav: code/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so that no page needs the network.
  navigation_depth: 3
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - Recipes:
      - recipes/recommender.md
      - recipes/fraud.md
      - recipes/forecast.md
      - recipes/tuning.md
      - recipes/optuna.md
      - recipes/growing.md
      - recipes/corpus.md
      - recipes/delta.md
  - Guides:
      - splitters.md
      - time.md
      - places.md
      - text.md
      - models.md
      - estimators.md
      - scores.md
      - audit.md
      - anywhere.md
      - clusters.md
  - Reference:
      - api.md
      - reference.md
      - cli.md
      - sources.md
      - outputs.md
      - frames.md
      - keys.md
      - scikit-learn.md
      - formats.md
      - plan-format.md
      - Changelog: CHANGELOG.md
  - Background:
      - how-it-works.md
      - inside.md
      - benchmarks.md
      - contributing.md

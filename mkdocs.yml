site_name: mixfw
site_description: Which of many correlated variables matter, and how much together?
strict: true
use_directory_urls: false
exclude_docs: |
  scripts/
  tutorial-plugin/
theme:
  name: readthedocs
  highlightjs: false
extra_css: [manual.css]
markdown_extensions:
  - pymdownx.arithmatex: {generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""]}
hooks: [docs/scripts/typeset.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            members_order: source
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Learning:
      - tutorial.md
      - paper.md
      - choosing.md
      - gallery.md
      - from-r.md
      - glossary.md
  - Using:
      - spec.md
      - files.md
      - preparing.md
      - non-detects.md
      - defaults.md
      - selection.md
      - running.md
      - results.md
      - report.md
      - simulators.md
      - studies.md
      - clusters.md
      - reference.md
  - Methods:
      - methods/bkmr.md
      - methods/wqs.md
      - methods/qgcomp.md
      - methods/mediation.md
      - methods/vigor.md
      - methods/backwash.md
      - methods/mlcov.md
      - methods/single.md
      - methods/baselines.md
  - Extending:
      - plugins.md
      - architecture.md
      - benchmarks.md
  - Python API:
      - api/mixfw.md
      - api/plugin.md
      - api/numerics.md
      - api/testing.md

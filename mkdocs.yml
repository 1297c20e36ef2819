site_name: srai_ppl
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
use_directory_urls: false  # so that links also work in a site opened from files
extra_css: [style.css]
markdown_extensions:
  - tables
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
exclude_docs: draw_pictures.py
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            separate_signature: true
            line_length: 88
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            show_labels: false
            docstring_section_style: list
            docstring_options: {warnings: false}
nav:
  - Quick start: index.md
  - workflow.md
  - Every method: methods.md
  - Gallery: gallery.md
  - Coming from other packages: coming-from.md
  - Models:
      - conjugate.md
      - hierarchical.md
      - regression.md
      - families.md
      - several-predictors.md
      - survival.md
      - meta-analysis.md
      - priors.md
      - formulas.md
      - smooths.md
      - pymc-models.md
  - Fitting:
      - engines.md
      - compare.md
      - own-sampler.md
      - is-my-sampler-right.md
      - integration.md
      - prediction.md
      - effects.md
      - model-choice.md
      - results.md
  - Evidence and decisions:
      - evidence.md
      - decisions.md
  - Frequentist methods:
      - estimates.md
      - mixed-models.md
      - tests.md
      - bootstrap.md
      - coverage.md
  - Reference:
      - input.md
      - command-line.md
      - scaling.md
      - benchmarks.md
      - architecture.md
      - api.md

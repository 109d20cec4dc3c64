site_name: ivbits
site_description: Instrumental variables under a limit in bits on hidden confounding
strict: true

# The built site opens from the disk and fetches nothing.
use_directory_urls: false
theme:
  name: mkdocs
  highlightjs: false
  navigation_depth: 3

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            separate_signature: true
            show_source: false
            show_bases: false
            docstring_section_style: list
            # One entry may describe several arguments, or the keys of **options.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]

markdown_extensions:
  - admonition

nav:
  - Home: index.md
  - Your study:
      - A trial: trial.md
      - A natural experiment: natural-experiment.md
      - Judges: judges.md
      - Genetic variants: variants.md
      - Choosing an instrument: ranking.md
      - From compliers to everyone: extrapolating.md
      - Any edge of any graph: graphs.md
  - Look up:
      - Findings, plots and reports: findings.md
      - Reading data: data.md
      - Assumptions and limits in bits: assumptions.md
      - Covariates and learners: covariates.md
      - The complier effect: complier.md
      - Sampling error: sampling.md
      - Sizes and combinations: limits.md
  - Reference:
      - Python: api.md
      - Command line: cli.md
      - JSON: json.md
  - Proofs:
      - Entropy: proofs/entropy.md
      - Influence: proofs/influence.md
      - Samples: proofs/samples.md
      - Scores: proofs/scores.md
      - Means: proofs/means.md
      - Designs: proofs/designs.md
      - The complier effect: proofs/complier.md
      - Extrapolation: proofs/extrapolation.md
  - About:
      - The paper: paper.md
      - Other tools: other-tools.md
      - Benchmarks: benchmarks.md
      - Contributing: contributing.md

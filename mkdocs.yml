# `mkdocs build` writes the manual to site/, and `mkdocs serve` shows it.
site_name: fastpgm
strict: true
use_directory_urls: false # so that the site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
hooks: [docs/hooks.py]
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions: [sane_lists]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

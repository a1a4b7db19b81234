# `make docs` builds the manual into site/. There is no list of pages here: docs/site_hooks.py makes the menu.
site_name: satnav_gym
strict: true
use_directory_urls: false  # so that the pages open from disk, with no server
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: source/

theme:
  name: material
  font: false  # the default fonts are fetched from another host
  features: [content.code.copy, navigation.sections, navigation.footer]
extra_css: [site.css]
extra:
  generator: false

validation:
  nav: {omitted_files: warn}
  links: {anchors: warn, absolute_links: warn, unrecognized_links: warn}

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            extensions: [docs/site_doctests.py]
            filters: public
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

site_name: cfgdecode
site_description: Make a language model write only what a grammar allows
site_dir: build/site
# Links then also work when the site is opened from a folder.
use_directory_urls: false

theme:
  name: mkdocs
  navigation_depth: 3
  color_mode: auto

plugins:
  - search

hooks:
  - scripts/mkdocs_hooks.py

# `mkdocs build --strict` fails on each of these.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: examples/

nav:
  - Get started: index.md
  - Guides:
      - recipes.md
      - generation.md
      - chats.md
      - tools.md
      - checks.md
      - composition.md
      - runtimes.md
      - batch.md
      - integrations.md
      - serving.md
      - server.md
      - processors.md
      - matcher.md
  - Reference:
      - grammars.md
      - json-schema.md
      - dialects.md
      - structural-tags.md
      - grammar-data.md
      - tokenizers.md
      - command-line.md
      - limits.md
      - api.md
  - Internals:
      - performance.md
      - tested.md
      - architecture.md
      - development.md

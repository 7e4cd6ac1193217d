project:
  type: website

format:
  html:
    toc: true
  commonmark:
    wrap: none

metadata-files: [nbdev.yml]

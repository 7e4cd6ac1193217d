project:
  type: website

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    code-overflow: wrap
    filters: [links.lua, tables.lua]

website:
  search: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Start from your job
        contents:
          - tutorials/start.ipynb
          - tutorials/no-labels.ipynb
          - tutorials/tagging.ipynb
          - tutorials/new-language.ipynb
          - tutorials/handing-over.ipynb
      - guide/terms.ipynb
      - section: Manual
        contents:
          - guide/labelled-files.ipynb
          - guide/choosing.ipynb
          - guide/classifiers.ipynb
          - guide/labelling.ipynb
          - guide/tagging.ipynb
          - guide/corpora.ipynb
          - guide/language-models.ipynb
          - guide/experiments.ipynb
          - guide/sharing.ipynb
          - guide/reference.ipynb
          - guide/formats.ipynb
          - guide/benchmarks.ipynb
      - section: For programmers
        contents: [guide/learners.ipynb, tutorials/customising.ipynb]
      - section: The four papers
        contents: [papers/javanese.ipynb, papers/filipino.ipynb, papers/cebuano.ipynb, papers/fnet.ipynb]
      - section: API
        contents:
          - auto: recipes
          - auto: experiments
          - auto: deploy
          - auto: tagging
          - auto: training
          - auto: evaluation
          - auto: predictors
          - auto: models
          - auto: fast
          - auto: vocab
          - auto: data
          - auto: storage
          - auto: pages
          - auto: cli
          - display.ipynb

metadata-files: [nbdev.yml]

project:
  type: website

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    code-overflow: wrap
    filters: [links.lua]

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
      - section: Tutorials
        contents: [tutorials/start.ipynb, tutorials/tagging.ipynb, tutorials/new-language.ipynb, tutorials/customising.ipynb]
      - section: Manual
        contents:
          - guide/choosing.ipynb
          - guide/labelling.ipynb
          - guide/classifiers.ipynb
          - guide/tagging.ipynb
          - guide/corpora.ipynb
          - guide/language-models.ipynb
          - guide/experiments.ipynb
          - guide/sharing.ipynb
          - guide/coming-from.ipynb
          - guide/reference.ipynb
          - guide/formats.ipynb
          - guide/benchmarks.ipynb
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

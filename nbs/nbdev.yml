project:
  output-dir: _docs

website:
  title: lowlm
  description: Text classifiers and language models for low-resource languages, with honest scores

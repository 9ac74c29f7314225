- id: tlint
  name: tlint
  description: Find code that breaks under PyTorch's transforms.
  entry: tlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  # Each process would read the whole project, and report a finding that spans two batches twice.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

# The references that the tests compare against, and the linters: .toolchain/test.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu
  - llama.cpp=9222=cpu*
  - clang-tools=22
  - clang-format=22
  - pip:
      - transformers==5.17.0
      - tokenizers
      - jinja2
      - gguf
      - safetensors
      - pytest
      - pexpect
      - ruff
      - mypy

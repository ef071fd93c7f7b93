# The references that the tests compare against, and the linters: .toolchain/test.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
  - numpy=2.5
  - pytorch-cpu=2.13
  - llama.cpp=9222=cpu*  # tests/support/llama_cpp.py follows this build's llama.h
  - clang-tools=22
  - clang-22  # has the built-in headers, such as stddef.h, that clang-tidy needs
  - clang-format=22
  - shellcheck
  - pip:
      - transformers==5.17.0
      - tokenizers==0.23.*
      - huggingface_hub==1.33.*
      - httpx==0.29.*
      - jinja2==3.1.*
      - gguf==0.19.*
      - safetensors==0.8.*
      - jsonschema==4.*
      - openai==3.76.*
      - anthropic==2.25.*
      - openai-codex-cli-bin==0.169.*
      - claude-agent-sdk==0.2.205
      - prometheus-client==0.*
      - pytest==9.2.*
      - pexpect==4.9.*
      - ruff==0.17.*
      - mypy==2.5.*

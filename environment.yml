# What building Spillway needs. scripts/toolchain.sh turns this into .toolchain/build.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  - libhwy=1.4
  - liburing
  - nlohmann_json
  - cli11
  - fmt
  - spdlog=1.17
  - libcurl
  - openssl
  - xxhash
  - pcre2
  - libutf8proc
  - libedit
  - liblzma-devel
  - prometheus-cpp
  - libarrow
  - gtest
  - libboost-devel

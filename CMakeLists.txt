cmake_minimum_required(VERSION 3.25)
project(spillway VERSION 0.2.0 LANGUAGES CXX)

option(SPILLWAY_TESTS "Build the unit tests" OFF)
option(SPILLWAY_WERROR "Treat warnings as errors" OFF)
option(SPILLWAY_HUB "Download models from the hub, with libcurl" ON)
set(SPILLWAY_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
set(SPILLWAY_CUDA AUTO CACHE STRING "Build the CUDA device: ON, OFF, or AUTO for if nvcc is found")
set(SPILLWAY_CUDA_ARCHITECTURES "80-virtual;86-real;90-real;120-real"
    CACHE STRING "The GPUs to compile for, as CMAKE_CUDA_ARCHITECTURES takes them")

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

# Each layer may use only those that it names here.
spillway_layer(base PUBLIC fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
               PRIVATE PkgConfig::xxhash)
spillway_layer(formats PUBLIC spillway::base PRIVATE hwy::hwy)
spillway_layer(text PUBLIC spillway::base PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
spillway_layer(checkpoint PUBLIC spillway::formats PRIVATE PkgConfig::xxhash)
spillway_layer(device PUBLIC spillway::formats hwy::hwy)
spillway_layer(state PUBLIC spillway::device)
spillway_layer(experts PUBLIC spillway::device spillway::checkpoint PRIVATE PkgConfig::uring)
spillway_layer(models PUBLIC spillway::experts spillway::state)
spillway_layer(engine PUBLIC spillway::models PRIVATE PkgConfig::xxhash)
spillway_layer(chat PUBLIC spillway::engine spillway::text)
spillway_layer(pack PUBLIC spillway::engine PRIVATE PkgConfig::xxhash)
spillway_layer(api PUBLIC spillway::chat)
spillway_layer(server PUBLIC spillway::api PRIVATE Boost::headers prometheus-cpp::core)
spillway_layer(batch PUBLIC spillway::api PRIVATE PkgConfig::xxhash ${CMAKE_DL_LIBS})
spillway_layer(bench PUBLIC spillway::batch spillway::pack PRIVATE LibLZMA::LibLZMA
               PkgConfig::xxhash)
spillway_layer(cli PUBLIC spillway::bench spillway::server CLI11::CLI11 PRIVATE PkgConfig::edit)

include(cmake/console.cmake)
include(cmake/csv.cmake)
include(cmake/hub.cmake)
# No layer links spillway::cuda, so that a program can choose it or the tests' stand-in.
include(cmake/cuda.cmake)
include(cmake/cli.cmake)

set_property(SOURCE src/base/version.cpp PROPERTY COMPILE_DEFINITIONS
             SPILLWAY_VERSION="${PROJECT_VERSION}")

add_executable(spillway src/main.cpp)
target_link_libraries(spillway PRIVATE spillway::cli spillway::cuda)
include(cmake/install.cmake)

if(SPILLWAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
